"""A design past a limit is refused before its memory is asked for."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import predconf as pc
from predconf._core import limits

DOCS = Path(__file__).parents[2] / "docs"


def peak_of_refusal(term, rows):
    x = np.random.default_rng(0).normal(size=rows)
    data = {"y": x[::-1], "pred": np.roll(x, 1), **{f"x{i}": x + i for i in range(13)}}
    formula = "y ~ pred + " + " + ".join(term.format(f"x{i}") for i in range(13))
    tracemalloc.start()
    try:
        with pytest.raises(pc.PredconfError, match="the limit is 500,000,000 cells"):
            pc.ols(formula, data).fit()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("term", ["s({}, k=200)", "ns({}, 200)", "bs({}, 200)", "te({}, y, k=15)"])
def test_many_wide_terms_are_refused_before_one_is_made(term):
    assert peak_of_refusal(term, 200_000) < 200_000 * 199 * 8  # the bytes of one basis


def test_the_manual_states_each_limit():
    manual = "".join(
        (DOCS / name).read_text("utf-8") for name in ("formulas.rst", "command-line.rst")
    )
    for name in ("COLUMNS", "CELLS", "ROWS", "BASIS", "TERMS", "FORMULA", "SEQUENCE", "CLASSES"):
        assert re.search(rf"  {getattr(limits, f'MAX_{name}'):,}$", manual, re.MULTILINE), name
    assert f"{limits.MAX_UNPACKED / 1e9:g} GB" in manual
