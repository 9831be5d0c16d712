"""Other libraries set several fits side by side."""

import docx
import pandas as pd
import pytest
from maketables import ETable
from statsmodels.iolib.summary2 import summary_col

import predconf as pc

DATA = pc.simulate.situation("interaction", 400, rng=0)
FORMULAS = ["y ~ pred", "y ~ pred + age + sex"]


def test_maketables_writes_the_conclusion_in_latex_and_word(tmp_path):
    fits = [pc.ols(formula, DATA).fit() for formula in FORMULAS]
    table = ETable([fit.to_maketables() for fit in fits])
    rows = table.df.loc["stats"]
    assert set(table.df.columns.get_level_values(0)) == {"y"}
    for (_, column), fit in zip(rows.items(), fits, strict=True):
        nobs, r2, increment, limits, pvalue, _ = column
        numbers = [float(x) for x in (nobs, r2, increment, *limits.split(" to "))]
        conclusion = fit.conclusion
        expected = [400, fit.rsquared, fit.increment, conclusion.low, conclusion.high]
        assert numbers == pytest.approx(expected, abs=5e-4)
        assert float(pvalue) == pytest.approx(fit.pvalue, rel=0.05)
    assert rows.iloc[-1, 1] == "explained (corrected)"
    assert "after any corrections" in rows.index[-2] and "are uncorrected" in rows.index[-1]
    latex = table.make("tex")
    assert limits in latex and latex.isascii() and "%" not in latex
    table.save("docx", str(tmp_path / "table.docx"))
    cells = [
        x.text for row in docx.Document(tmp_path / "table.docx").tables[0].rows for x in row.cells
    ]
    assert limits in cells


def test_several_classes_go_to_maketables():
    results = pc.mnlogit("site ~ pred + age", DATA).fit(correct=False)
    with pytest.raises(pc.PredconfError, match="to_maketables"):
        summary_col([results])
    cell = ETable([results.to_maketables()], coef_fmt="b:.5f").df.loc[("coef", "site2, pred")]
    assert cell.item() == f"{results.params.loc['pred', 'site2']:.5f}"


def test_stacked_frames_tell_their_fits_apart():
    frames = [pc.ols(formula, DATA).fit().to_frame() for formula in FORMULAS]
    assert pd.concat(frames)["formula"].tolist() == FORMULAS
