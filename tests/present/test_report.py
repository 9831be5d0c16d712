"""A report opens with the conclusion, and labels all that describes the formula as typed."""

import pickle
import re
import subprocess
import sys
from html import unescape

import pandas as pd
import pytest

import predconf as pc
from predconf._cli import main
from predconf._present.report import layout
from predconf._present.text.phrases import percent


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(layout, "render", lambda *_: b"<svg/>")


@pytest.fixture(scope="module")
def explained():
    data = pc.simulate.situation("interaction", 400, rng=0)
    return pc.ols("y ~ pred + age + sex", data).fit()


def sections_of(results, folder, **options):
    """Give the text of each section of the HTML report, by its heading."""
    results.report(folder / "r.html", n_resamples=0, **options)
    pieces = re.split(r"</?h[12]>", (folder / "r.html").read_text("utf-8"))[1:]
    texts = [" ".join(unescape(re.sub(r"<[^>]*>", " ", piece)).split()) for piece in pieces]
    return dict(zip(texts[::2], texts[1::2], strict=True))


def test_the_first_screen_is_the_conclusion_and_typed_numbers_are_in_appendices(
    explained, tmp_path
):
    high = explained.bootstrap(99, rng=0).loc["prediction", "high"]
    explained.permutation_test(99, rng=0)
    sections, answer = sections_of(explained, tmp_path), explained.conclusion
    first = sections["What pred explains of y beyond the confounds"]
    assert first.startswith(answer.sentence) and first.count("p = ") == 1
    assert f"{percent(answer.increment)} ({percent(answer.low)} to {percent(answer.high)})" in first
    assert re.findall(r"(?:Table|Figure) \d", first) == ["Figure 1", "Table 1"]
    assert all(correction in sections["Methods"] for correction in answer.corrections)
    for number in (f"{high:.4f}", f"{explained.partition['prediction']:.4f}", "99 permutations"):
        headings = [heading for heading, text in sections.items() if number in text]
        assert headings and all(re.fullmatch("Appendix.*as typed", x) for x in headings)


def test_a_spreadsheet_holds_the_conclusion_unrounded(explained, tmp_path):
    explained.report(tmp_path / "r.csv", n_resamples=0)
    cells = pd.read_csv(tmp_path / "r.csv").query("table == 'Conclusion, unrounded'")
    values, answer = cells.set_index("column")["value"], explained.conclusion
    assert list(values[["delta", "high", "pvalue"]]) == pytest.approx(
        [answer.increment, answer.high, answer.pvalue], rel=1e-12
    )


def test_follow_ups_are_included_with_the_bias_test_beside_the_increment(tmp_path):
    results = pc.ols("progression ~ pred + age + sex + bmi", pc.datasets.load_diabetes()).fit()
    parts = [results.by("sex"), results.attribute(), results.bias_test(99, rng=0)]
    first, *others = sections_of(results, tmp_path).values()
    assert f"Bias test (confounds in the prediction) {percent(parts[-1].statistic)}" in first
    assert all(part.summary().finding in " ".join(others) for part in parts)


def test_participants_have_the_digits_that_their_spread_needs(tmp_path):
    data = pc.datasets.load_diabetes()
    data = data.assign(year=1970 + data.index % 5, latitude=42 + data.index / 2200)
    results = pc.ols("progression ~ pred + year + latitude", data).fit(correct=False)
    text = sections_of(results, tmp_path)["Participants and performance"]
    assert "1972 (1971 to 1973)" in text and "42.050 (42.025 to 42.075)" in text


def test_a_title_is_used_as_text_or_refused(explained, tmp_path):
    assert next(iter(sections_of(explained, tmp_path, title="A <b> & c"))) == "A <b> & c"
    explained.attribute().report(tmp_path / "a.md", title="Shares")
    assert (tmp_path / "a.md").read_text("utf-8").startswith("# Shares\n")
    for title in (3, " "):
        with pytest.raises(pc.PredconfError, match="title must be"):
            explained.report(tmp_path / "bad.html", title=title)


def test_the_command_line_takes_a_title(tmp_path, capsys):
    pc.datasets.load_diabetes().to_csv(tmp_path / "d.csv")
    command = ["fit", str(tmp_path / "d.csv"), "progression ~ pred", "--title", "Blood tests"]
    assert main(command) != 0 and "Add --report" in capsys.readouterr().err
    assert main([*command, "--report", str(tmp_path / "r.md")]) == 0
    assert (tmp_path / "r.md").read_text("utf-8").startswith("# Blood tests\n")


def test_a_stored_corrected_result_prints_in_a_new_session(explained):
    code = "import pickle, sys; print(ascii(repr(pickle.load(sys.stdin.buffer))))"
    stored = pickle.dumps(explained)
    done = subprocess.run([sys.executable, "-c", code], input=stored, capture_output=True)
    assert done.stdout.decode().strip() == ascii(repr(explained)), done.stderr
