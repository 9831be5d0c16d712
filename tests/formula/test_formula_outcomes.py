"""Surv(), strata(), cbind() and ordered outcomes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from predconf import PredconfError
from predconf._design import variants
from predconf._design.design import Design

ROWS = np.arange(24)
DATA = pd.DataFrame({"time": ROWS + 1.0, "died": ROWS % 2, "pred": np.sin(ROWS), "age": ROWS**2})
DATA = DATA.assign(pair=ROWS // 2, site=np.array(list("abc"))[ROWS % 3])


def outcome(left, data=DATA):
    design = Design(f"{left} ~ pred", data)
    return design.values[design.formula.outcome]


@pytest.mark.parametrize("event", ["died", "died + 1", "died == 1", "event=died", "time2=died"])
def test_event_codings(event):
    value = outcome(f"Surv(time, {event})")
    assert_array_equal(value.event, DATA["died"])
    assert_array_equal(value.stop, DATA["time"])
    assert value.start is None


def test_other_forms_of_surv():
    assert outcome("Surv(time)").event.all()
    value = outcome("Surv(time - 1, time, died)")
    assert_array_equal([value.start, value.stop], [ROWS, ROWS + 1])


@pytest.mark.parametrize(
    "formula, match",
    [
        ("Surv(time - 5, died) ~ pred", "negative time"),
        ("Surv(time, time, died) ~ pred", "stop must be after start"),
        ("Surv(time, died, type='left') ~ pred", "right censoring"),
        ("age ~ pred + Surv(time, died)", "left of ~"),
        ("age ~ pred + cluster(pair)", "groups="),
        ("age ~ pred + frailty(pair)", "strata"),
        ("age ~ pred + tt(time)", "start, stop"),
        ("age ~ pred + strata(time)", "identifier"),
        ("age ~ pred + strata(site):time", "interaction"),
    ],
)
def test_refusals_of_survival_terms(formula, match):
    with pytest.raises(PredconfError, match=match):
        Design(formula, DATA)


@pytest.mark.parametrize("terms", ["strata(site, died)", "strata(site) + strata(died)"])
def test_strata_are_crossed_and_kept(terms):
    design = Design(f"Surv(time, died) ~ pred + age + {terms}", DATA)
    assert design.confound_terms == [("age",)]
    assert_array_equal(design.strata.codes, ROWS % 3 * 2 + ROWS % 2)
    assert terms in variants.with_confounds(design, [])
    subset = variants.on_rows(design, ROWS < 12)
    assert_array_equal(subset.strata.codes, design.strata.codes[:12])
    assert len(subset.values[subset.formula.outcome].stop) == 12


def test_matched_pairs_are_no_identifier():
    assert len(Design("died ~ pred + strata(pair)", DATA).strata.levels) == 12


def test_two_columns():
    assert_array_equal(outcome("cbind(pair, time - pair)").columns.sum(axis=0), DATA["time"])


def test_ordered_outcomes():
    graded = DATA.assign(site=pd.Categorical(DATA["site"], list("cab"), ordered=True))
    enum = pl.from_pandas(DATA).cast({"site": pl.Enum(list("cab"))})
    for value in (
        outcome("site", graded),
        outcome("site", enum),
        outcome("ordered(site, c('c', 'a', 'b'))"),
        outcome("factor(site, levels=c('c', 'a', 'b'), ordered=TRUE)"),
    ):
        assert value.ordered and value.levels == list("cab")
    assert not outcome("site").ordered
