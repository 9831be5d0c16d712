"""This module joins the tables of a formula as typed and as corrected into one of conclusions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import SHAPES, Verdicts
from predconf._analyses.conclusion import Concluded
from predconf._analyses.many.shared_correction import (
    ManyPredictions,
    SharedCorrection,
    spread_evenly,
)
from predconf._base import Array, PredconfError
from predconf._core.conclusion import ALPHA
from predconf._core.findings import Finding
from predconf._core.parallel import progress
from predconf._inference.estimates.pvalues import false_discovery, holm
from predconf._inference.increment_interval import limits_of_many
from predconf._storage import Storable

#: These p-values allow for the number of tests. The first that a table has decides its findings.
FOR_MULTIPLICITY = {
    "pvalue_tfce": "family-wise error",
    "pvalue_fwer": "family-wise error",
    "pvalue_holm": "family-wise error",
    "pvalue_fdr": "false discovery rate",
}
_FAMILY_WISE = ["pvalue_tfce", "pvalue_fwer", "pvalue_holm"]
_OF_THE_TEST = ["statistic", "tfce"]
_OWN_CHECK_ROWS = 20_000
_FEWEST_OWN_CHECKS = 3
_MOST_OWN_CHECKS = 25


@dataclass(frozen=True)
class Corrections(Storable, kind="corrections of many"):
    """This records what was corrected for all rows of a table, and for single ones."""

    shared: Sequence[Finding] = ()
    #: These are the further steps of single rows, by position.
    own: dict[int, list[Finding]] = field(default_factory=dict)
    #: These findings were not checked by themselves, although others failed that check.
    unchecked: Sequence[int] = ()
    #: This is True where the corrected design bars permutations, so Holm's rule stood in.
    by_holm: bool = False


def deciding_column(table: pd.DataFrame) -> str:
    return next(name for name in FOR_MULTIPLICITY if name in table)


def findings_of(table: pd.DataFrame, ranked: Array) -> Array:
    """Return those of the `ranked` positions that any correction for multiplicity accepts."""
    least = np.fmin.reduce([table[name].to_numpy() for name in FOR_MULTIPLICITY if name in table])
    return ranked[least[ranked] <= ALPHA]


def unhandled(verdicts: Verdicts, corrections: Corrections) -> Verdicts:
    """Drop the flags of one prediction that the correction of all has weighed already."""
    has_basis = any(step.code == "added_basis" for step in corrections.shared)
    weighed = ("variance", *(SHAPES if has_basis else ["leftover"]))
    return {name: verdict for name, verdict in verdicts.items() if name not in weighed}


class Conclusions:
    """This is a table of tests whose p-values a correction can only raise.

    Each p-value is the largest that any version of the model gave. So no correction makes a
    finding, at any level, and the error rates hold if one of the versions is right.
    """

    def __init__(self, typed: pd.DataFrame) -> None:
        self.typed = typed
        self.table = typed.copy()
        self.shared: Sequence[Finding] = ()
        self.own: dict[int, list[Finding]] = {}
        self.unchecked: list[int] = []
        self.by_holm = False
        self._own_limits: dict[int, tuple[float, float]] = {}

    @property
    def corrections(self) -> Corrections:
        return Corrections(list(self.shared), self.own, self.unchecked, self.by_holm)

    def take(self, corrected: pd.DataFrame, steps: Sequence[Finding]) -> None:
        """Take the estimates of the corrected model, and its p-values where they are larger."""
        table = self.table
        self.shared = steps
        pvalues = [name for name in table if name.startswith("pvalue")]
        before, after = table["pvalue"].to_numpy(), corrected["pvalue"].to_numpy()
        # The corrected confounds may describe a prediction fully, which leaves no evidence.
        emptied = np.isnan(after) & (corrected["delta"].to_numpy() == 0)
        signs = table["partial_corr"].to_numpy() * corrected["partial_corr"].to_numpy()
        turned = (signs < 0) & (before <= ALPHA) & (after <= ALPHA)
        for name in pvalues:
            if name in corrected:
                values = corrected[name].to_numpy()
            else:
                self.by_holm |= name != "pvalue_holm"
                values = holm(after) if name in _FAMILY_WISE else after
            table[name] = np.maximum(table[name], np.where(emptied | turned, 1.0, values))
        for name in table.columns.intersection(corrected.columns).difference(pvalues):
            kept = (before > after) if name in _OF_THE_TEST else np.zeros(len(table), bool)
            kept |= (corrected[name].to_numpy() == "") if name == "note" else False
            table[name] = table[name].where(kept, corrected[name].to_numpy())
        table.loc[turned, ["delta", "partial_corr", "statistic"]] = 0.0
        self._update_false_discovery()

    def take_tests(self, statistics: Array, pvalues: Array, step: Finding) -> None:
        """Take other parametric tests where their p-values are larger. NaN stands for none."""
        larger = pvalues > self.table["pvalue"].to_numpy()
        self.table.loc[larger, "statistic"] = statistics[larger]
        self.table.loc[larger, "pvalue"] = pvalues[larger]
        for position in np.flatnonzero(larger).tolist():
            self.own.setdefault(position, []).append(step)
        if larger.any():
            self._update_false_discovery()

    def _update_false_discovery(self) -> None:
        self.table["pvalue_fdr"] = false_discovery(self.table["pvalue"].to_numpy())

    def check_findings(
        self, many: ManyPredictions, correction: SharedCorrection, ranked: Array
    ) -> None:
        """Check and correct some significant rows one by one, where a shared basis was added.

        A shared basis holds only functions that vary slowly with the confounds. One that varies
        faster must be learned for each prediction by itself.
        """
        findings = findings_of(self.table, ranked)
        if not correction.columns or not len(findings):
            return
        most = _OWN_CHECK_ROWS // int(self.table["nobs"].max())
        chosen = spread_evenly(findings, int(np.clip(most, _FEWEST_OWN_CHECKS, _MOST_OWN_CHECKS)))
        for position in progress(chosen.tolist(), "Findings"):
            with suppress(PredconfError):
                analysis = many.analysis(correction, np.array([position]))
                self._take_own(position, Concluded.of(analysis, correct=True))
        self._update_false_discovery()
        if (self.table["pvalue"].to_numpy()[chosen] > ALPHA).any():
            self.unchecked = np.setdiff1d(findings_of(self.table, ranked), chosen).tolist()

    def _take_own(self, position: int, concluded: Concluded) -> None:
        table = self.table
        steps = concluded.correction.steps
        if not any(step.code.startswith(("added", "learned")) for step in steps):
            return
        answer = concluded.answer
        if np.isnan(pvalue := answer.test.pvalue):
            return
        self.own.setdefault(position, []).extend(steps)
        values = {"delta": answer.increment, "partial_corr": answer.partial_corr}
        self._own_limits[position] = answer.low, answer.high
        row = table.iloc[position]
        # Only the pointwise family-wise p-values get Bonferroni's factor. TFCE's does not, as it
        # judges a point by the cluster of neighbouring points that it lies in.
        adjusted = min(pvalue * table["pvalue"].count(), 1.0)
        for name in ("pvalue", "pvalue_perm", *_FAMILY_WISE):
            of_single_fit = adjusted if name in ("pvalue_fwer", "pvalue_holm") else pvalue
            values[name] = max(row.get(name, of_single_fit), of_single_fit)
        if pvalue > row["pvalue"]:
            values["statistic"] = answer.test.statistic
        for name in table.columns.intersection(list(values)):
            table.iloc[position, table.columns.get_loc(name)] = values[name]

    def zero_backwards(self, expected_sign: int) -> None:
        """Zero the increments of out-of-fold predictions that have the unexpected sign.

        Those that are significant keep theirs.
        """
        table = self.table
        backwards = (expected_sign * table["partial_corr"] < 0) & ~(table["pvalue"] <= ALPHA)
        table.loc[backwards.to_numpy(), ["delta", "partial_corr"]] = 0.0

    def set_limits(self, names: tuple[str, str], errors: Array, one_sided: bool) -> None:
        """Add the limits of the increments, from the standard errors of their roots."""
        delta, pvalues = (self.table[name].to_numpy(float) for name in ("delta", "pvalue"))
        low, high = limits_of_many(delta, errors, pvalues, one_sided)
        for position, (own_low, own_high) in self._own_limits.items():
            low[position], high[position] = own_low * (pvalues[position] <= ALPHA), own_high
        self.table[names[0]], self.table[names[1]] = low, high

    def finished(self) -> pd.DataFrame:
        """Return the table with each row's status, and with the numbers of the formula."""
        table = self.table
        column = deciding_column(self.table)
        corrected = np.full(len(table), bool(self.shared))
        corrected[list(self.own)] = True
        found = (table[column] <= ALPHA).to_numpy()
        statuses = {
            "no test": table["pvalue"].isna().to_numpy(),
            "survives": found & corrected,
            "significant": found,
            "explained": (self.typed[column] <= ALPHA).to_numpy(),
        }
        status = np.select(list(statuses.values()), list(statuses), "not significant")
        return table.assign(
            status=status.astype(object),
            delta_formula=self.typed["delta"].to_numpy(),
            pvalue_formula=self.typed["pvalue"].to_numpy(),
        )
