from io import StringIO

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import predconf as pc
from predconf._present.document import Figure as ReportFigure
from predconf._present.plots import bars
from predconf._present.report import images

PARTS = ["prediction", "shared", "confounds", "unexplained"]
LABELS = ["$x$", "_a", "<b>", r"$\broken{$"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def spans(ax):
    return np.array([sorted([x.get_x(), x.get_x() + x.get_width()]) for x in ax.patches])


def drawn_text(ax):
    file = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return file.getvalue().replace("&lt;", "<").replace("&gt;", ">")


def test_parts_are_stacked_in_order(ax):
    assert bars.partition_bars(pd.DataFrame([[0.2, 0.1, 0.3, 0.4]], columns=PARTS), "", ax) is ax
    np.testing.assert_allclose(spans(ax), [[0, 0.2], [0.2, 0.3], [0.3, 0.6], [0.6, 1]])


def test_a_negative_part_lies_left_of_zero_and_hides_nothing(ax):
    bars.partition_bars(pd.DataFrame([[0.3, -0.1, 0.4, 0.4]], columns=PARTS), "", ax)
    np.testing.assert_allclose(spans(ax), [[0, 0.3], [-0.1, 0], [0.3, 0.7], [0.7, 1.1]])
    assert ax.get_xlim()[0] < -0.1
    assert ax.get_xlim()[1] == pytest.approx(1.1)
    assert "-10.0%" in ax.get_legend().get_texts()[1].get_text()


def test_a_tiny_part_is_written_as_in_the_sentence(ax):
    bars.partition_bars(pd.DataFrame([[4e-6, 0.2, 0.4, 0.4]], columns=PARTS), "", ax)
    assert "0.0004%" in ax.get_legend().get_texts()[0].get_text()


def test_small_parts_fill_the_axis_which_says_that_it_is_cut(ax):
    bars.partition_bars(pd.DataFrame([[0.01, 0.005, 0.005, 0.98]], columns=PARTS), "", ax)
    assert 0.02 < ax.get_xlim()[1] < 0.03
    assert "past the end" in ax.get_xlabel()


def test_an_interval_may_miss_its_estimate_or_be_absent(ax):
    rows = [[0.1, 0.2, 0.3], [0.5, np.nan, np.nan], [np.nan] * 3]
    bars.forest(pd.DataFrame(rows, columns=["estimate", "low", "high"]), "", ax)
    np.testing.assert_allclose(ax.collections[0].get_segments(), [[[0.2, 0], [0.3, 0]]])
    assert [text.get_text() for text in ax.texts] == ["no interval", "not estimable"]


@pytest.mark.parametrize("null", [[0, 1, 2, np.nan, np.inf], [0.0] * 3, [1, 1, 1 + 1e-15]])
def test_the_histogram_counts_each_finite_value_and_shows_the_observed(ax, null):
    bars.null_histogram(null, 40.0, "", ax)
    assert ax.patches[0].get_data().values.sum() == 3
    assert ax.get_xlim()[1] >= 40


def test_marks_follow_their_labels_not_their_order(ax):
    values = pd.Series([3.0, -2.0, 1.0], list("abc"))
    marked = pd.Series([False, False, True], list("cba"))
    bars.ranked_bars(values, "", ax, marked, "kept", most=2)
    assert [bar.get_width() for bar in ax.patches] == [3, -2]
    assert ax.patches[0].get_facecolor() == ax.get_legend().legend_handles[0].get_facecolor()
    assert ax.patches[1].get_facecolor() != ax.patches[0].get_facecolor()
    assert "first 2 of 3" in ax.get_xlabel()


def test_a_large_volcano_names_the_top_and_stays_small(ax):
    effect = pd.Series(np.random.default_rng(0).normal(size=100_000))
    pvalue = np.exp(-(effect**2))
    pvalue[[7, 8]] = 0.0, np.nan

    def draw(ax):
        return bars.volcano(effect, pvalue, pvalue < 1e-4, "r", "kept", ax)

    assert [text.get_text() for text in draw(ax).texts][:2] == ["7", str(effect.abs().idxmax())]
    assert "1 not estimable" in ax.get_xlabel()
    assert len(images.render(ReportFigure("", draw), "svg")) < 300_000


def test_labels_are_drawn_as_they_are_written():
    values = pd.Series([0.1, 0.2, 0.3, 0.4], LABELS)
    frame = pd.DataFrame(dict.fromkeys([*PARTS, "estimate", "low", "high"], values))
    for draw in (
        lambda ax: bars.partition_bars(frame, "$u$", ax),
        lambda ax: bars.forest(frame, "$u$", ax),
        lambda ax: bars.ranked_bars(values, "$u$", ax, values > 0.2, "_m"),
        lambda ax: bars.volcano(values, values, values > 0.2, "$u$", "_m", ax),
    ):
        text = drawn_text(draw(Figure().add_subplot()))
        assert all(f">{label}<" in text for label in [*LABELS, "$u$"])
    assert ">_m (2)<" in text


def test_only_a_new_figure_is_resized(ax):
    size, values = ax.figure.get_size_inches().copy(), pd.Series(np.arange(30.0))
    np.testing.assert_array_equal(bars.ranked_bars(values, "", ax).figure.get_size_inches(), size)
    new = bars.ranked_bars(values, "").figure
    pyplot.close(new)
    assert new.get_figheight() > size[1]
    with pytest.raises(pc.PredconfError, match="one matplotlib Axes"):
        bars.ranked_bars(values, "", Figure().subplots(2))
