"""This module holds what a result needs to know about its model in order to describe itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from predconf._core.calls import Call
from predconf._core.findings import Finding
from predconf._storage import Storable


@dataclass(frozen=True)
class ModelFacts(Storable, kind="facts"):
    """These are the names and counts that summaries quote. They hold none of the data's rows."""

    formula: str
    call: Call
    outcome: str
    prediction: list[str]
    confounds: list[str]  # the labels of the terms
    model: str  # such as "logistic"
    symbol: str  # such as "R²"
    variation: str  # such as "variance"
    target: str  # what a positive effect makes higher or more likely
    reading: str  # a sentence on how the outcome was read
    smooth: bool  # whether some confound term is penalised, as s(age) is
    offset: bool
    weight_type: str | None  # None without weights
    nobs: int  # the rows that were fitted
    nrows: int  # the rows of the table, with those that were dropped
    dropped: Mapping[str, int]  # the number of rows that were dropped, by cause
    remarks: list[Finding]  # notes on the data or the model, which raise no warning
    groups: int = 0  # the number of clusters
    strata: int = 0
    #: Where the test sets are no partition of the rows: their number, and the rows that they hold.
    splits: int = 0
    tested: int = 0
    folds: int | None = None  # None for fixed predictions, and 0 where they were not kept
    repeats: int = 1
    expected_sign: int = 1
    imputations: int = 1
    #: The warnings that apply to absolute risks. Stored results fix the name of this field.
    doubts_about_risks: list[Finding] = field(default_factory=list)
    crossed_groups: int = 0  # the number of clusters in a second, crossed grouping
    times: int = 0  # the number of distinct times in a time series or panel
