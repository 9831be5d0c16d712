import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from html import unescape

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import predconf as pc
from predconf._present import tables
from predconf._present.document import Figure, Flag, Section, Summary
from predconf._present.plots import bars
from predconf._present.report import files, layout
from predconf._present.report.writing import write_report
from predconf._present.tables import ReportTable

ENDINGS = [".html", ".tex", ".md", ".docx", ".xlsx", ".csv"]
ODD = ["<b>x</b>", "a_b%", "$x$", "*a*|#1", r"\input{no}", "&amp;", "{{7}}", "a--b", "[l](u)"]
ADVICE = "pc.ols(\"y ~ pred + s(`a b`, bs='cr')\", data)"
SEED = 2**70
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


render_once = cache(layout.render)


@pytest.fixture(autouse=True)
def shared_images(monkeypatch):
    """Drawing is the slow part of a report, and most of these hold the same figure."""
    monkeypatch.setattr(layout, "render", render_once)


@cache
def section(values=(1.0, 2.0)):
    odd = pd.DataFrame({ODD[0]: -np.arange(1.0, 10), "text": ODD}, ODD)
    wide = pd.DataFrame(
        np.arange(70 * 14).reshape(70, 14) + 0.5,
        [f"left_superior_temporal_gyrus_thickness_mean_of_visits_{row}" for row in range(70)],
        [f"measure_{column}" for column in range(14)],
    )
    summary = Summary(
        f"Title {ODD[0]}",
        f"Finding {' '.join(ODD)}.",
        [ReportTable("Odd", odd), "Rows: 9 used\x07, ΔR² ≤ 1 in Zürich and 東京."],
        [Flag("some_check", "A problem.", ADVICE)],
        ["1. A note."],
    )
    figure = Figure(f"Caption {ODD[0]}", lambda ax: bars.ranked_bars(pd.Series(values), "", ax))
    return Section(summary, "The methods.", [figure], [ReportTable("Wide", wide)], SEED)


def small(values=(1.0, 2.0)):
    return replace(section(values), tables=())


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.decode(errors="replace")


def html_text(page):
    return unescape(re.sub(r"<[^>]*>", " ", page))


def word_text(path):
    return " ".join(docx.Document(path).element.xpath("//w:t/text()"))


def assert_complete(text):
    text = "".join(text.split())
    expected = [*ODD, ADVICE, "1. A note.", "The methods.", "Caption <b>x</b>", "Zürich"]
    for phrase in [*expected, "measure_13", "979.5000", str(SEED), pc.__version__, np.__version__]:
        assert "".join(phrase.split()) in text


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_html_is_one_file_whose_text_stays_text(tmp_path):
    pyplot.close("all")
    write_report(tmp_path / "r.html", [section()])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert_complete(html_text(page))
    assert "<b>" not in page
    assert [link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:"]
    assert len(snapshot(tmp_path)) == 1
    assert not pyplot.get_fignums()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
def test_a_browser_shows_the_page_without_sideways_scrolling(tmp_path):
    write_report(tmp_path / "r.html", [section()])
    # The report allows no script, so a page around it takes the measurements.
    page = (tmp_path / "r.html").read_text("utf-8").replace("&", "&amp;").replace('"', "&quot;")
    frames = "".join(f'<iframe width="{x}" srcdoc="{page}"></iframe>' for x in (360, 1200))
    script = """onload = () => document.body.textContent = [...document.querySelectorAll("iframe")]
        .map(frame => frame.contentDocument).map(page => [
            "overflow=" + (page.documentElement.scrollWidth > page.documentElement.clientWidth),
            "images=" + [...page.images].filter(image => image.naturalWidth > 0).length,
            "bold=" + page.querySelectorAll("b").length, page.body.innerText
        ].join(" ")).join(" ")"""
    outer = tmp_path / "outer.html"
    outer.write_text(f'<meta charset="utf-8"><script>{script}</script><body>{frames}', "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    shown = run(BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", outer.as_uri())
    assert shown.count("overflow=false images=1 bold=0") == 2
    assert_complete(html_text(shown))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_nothing_runs_off_the_page(tmp_path):
    write_report(tmp_path / "50% a#b.tex", [section()])
    shutil.copy(tmp_path / "50% a#b.tex", tmp_path / "r.tex")
    log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "r.tex", cwd=tmp_path)
    assert "Overfull" not in log
    if shutil.which("pdftotext"):
        text = run("pdftotext", "-raw", "-enc", "UTF-8", "r.pdf", "-", cwd=tmp_path)
        assert_complete(text)
        assert "[U+6771]" in text


def test_markdown_renders_to_the_same_text(tmp_path):
    markdown_it = pytest.importorskip("markdown_it")
    write_report(tmp_path / "my report.md", [section()])
    source = (tmp_path / "my report.md").read_text("utf-8")
    page = markdown_it.MarkdownIt().enable("table").render(source)
    assert_complete(html_text(page))
    assert '<td style="text-align:left">*a*|#1</td>' in page
    assert (tmp_path / re.search(r'src="([^"]*)', page)[1]).read_bytes().startswith(b"\x89PNG")


def test_word_has_real_tables_and_pictures(tmp_path):
    write_report(tmp_path / "r.DOCX", [section()])
    document = docx.Document(tmp_path / "r.DOCX")
    assert_complete(word_text(tmp_path / "r.DOCX"))
    assert [cell.text for cell in document.tables[0].rows[2].cells] == ["a_b%", "-2.0000", "a_b%"]
    assert len(document.inline_shapes) == 1


def test_a_wide_table_is_split_without_losing_a_cell():
    table = section().tables[0]
    panels = tables.panels(table)
    assert len(panels) > 1
    assert all(sum(panel.widths) <= tables.PAGE_WIDTH for panel in panels)
    for place, row in enumerate(table.rows):
        assert [cell for panel in panels for cell in panel.rows[place][1:]] == row[1:]
        assert {panel.rows[place][0] for panel in panels} == {row[0]}


def test_a_very_long_table_says_how_much_is_left_out():
    (panel,) = tables.panels(ReportTable("", pd.DataFrame({"x": np.zeros(5000)})))
    assert panel.rows[-1][0] == "(4,000 more)"


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("exists", [True, False])
def test_a_failed_write_changes_nothing(tmp_path, monkeypatch, ending, exists):
    path, real = tmp_path / f"r{ending}", os.replace
    if exists:
        write_report(path, [small()])
    before = snapshot(tmp_path)

    def full_disk(source, target):
        if target.name == path.name:
            raise OSError(28, "No space left on device")
        real(source, target)

    monkeypatch.setattr(files.os, "replace", full_disk)
    with pytest.raises(pc.PredconfError, match="No space left"):
        write_report(path, [small((3.0, 1.0))])
    assert snapshot(tmp_path) == before


def test_a_workbook_with_no_room_for_temporary_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(pc.PredconfError, match="Cannot write the report"):
        write_report(tmp_path / "r.xlsx", [small()])
    assert not list(tmp_path.iterdir())


def test_rewriting_replaces_only_the_reports_own_figures(tmp_path):
    write_report(tmp_path / "r.md", [small()])
    (old,) = (tmp_path / "r-figures").iterdir()
    (tmp_path / "r-figures" / "mine.png").write_text("mine")
    write_report(tmp_path / "r.md", [small((3.0, 1.0))])
    names = {path.name for path in (tmp_path / "r-figures").iterdir()}
    assert len(names) == 2
    assert "mine.png" in names
    assert old.name not in names


@pytest.mark.parametrize(("name", "message"), [("r.pdf", "must end in"), ("no/r.md", "no folder")])
def test_a_bad_path_is_named(tmp_path, name, message):
    with pytest.raises(pc.PredconfError, match=message):
        write_report(tmp_path / name, [small()])


def test_a_results_report_holds_its_numbers_and_its_resampling(tmp_path):
    data = pc.datasets.load_diabetes()
    results = pc.ols("progression ~ pred + age", data.mask(data == data.age[0])).fit()
    results.permutation_test(99, rng=4242)
    intervals = results.bootstrap(99, rng=4343)
    results.report(tmp_path / "r.html")
    text = html_text((tmp_path / "r.html").read_text("utf-8"))
    numbers = [results.partition["prediction"], intervals.loc["prediction", "high"]]
    for phrase in [results.summary().finding, "4242", "4343", *(f"{x:.4f}" for x in numbers)]:
        assert phrase in text
    assert f"{len(data) - results.nobs} dropped" in text
