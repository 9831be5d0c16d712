"""This module fits an analysis anew within each level of a column, such as each site."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.parallel import progress
from predconf._design.design import Design
from predconf._design.rows import without_labels
from predconf._design.variants import on_rows
from predconf._formula.rlang.values import Factor
from predconf._inference.estimates.estimates import Estimates
from predconf._inference.estimates.moderation import RELIABLE_DF
from predconf._model.analysis import Analysis
from predconf._model.groupings import each_grouping
from predconf._model.nested_fits import NestedFits

_MAX_GROUPS = 1_000


def read_levels(design: Design, group: Any) -> tuple[str, Factor]:
    """Return the name and the levels of the column that splits the rows."""
    columns = each_grouping(design, group)
    if len(columns) > 1 and all(isinstance(column, str) for column in columns):
        crossed = ' + ", " + '.join(f'data[{column!r}].astype("string")' for column in columns)
        raise PredconfError(f"The rows are split by one column. To cross several, give {crossed}.")
    name = group if isinstance(group, str) else "group"
    factor = design.labels(group, name)
    if not 2 <= len(factor.levels) <= _MAX_GROUPS:
        raise PredconfError(
            f"{name} must have 2 to {_MAX_GROUPS:,} levels; it has {len(factor.levels):,}."
        )
    return name, factor


class Subset(NamedTuple):
    """A subset is the rows of one level, with their analysis or the reason why they have none."""

    level: Any  # the value of the splitting column, such as a site's name
    members: list[Array]  # For each fit, this marks the observations that belong.
    analysis: Analysis | None
    reason: str = ""
    #: For each fit, this marks the fitted rows that the level's own model has.
    rows: Sequence[Array] = ()

    @property
    def nobs(self) -> int:
        return round(float(np.mean([rows.sum() for rows in self.members])))

    def information(self, whole: NestedFits) -> float:
        """Count what its estimates rest on: its events, its rarer class, or else its rows."""
        outcome = whole.outcome
        members = self.members[0]
        if outcome.measured_as == "binary":
            count = min(side[members].sum() for side in outcome.cases_and_controls())
        elif outcome.measured_as in ("survival", "matched"):
            count = outcome.y[members].sum()
        else:
            count = members.sum()
        return max(float(count), 1.0)

    def with_df_of_groups(self, estimate: Estimates, whole: NestedFits) -> Estimates:
        """Lower an error's degrees of freedom where a few of the fit's clusters hold most rows."""
        rows = whole.outcome.per_row(self.members[0])
        df = estimate.df
        for grouping in whole.dependence.groupings:
            counts = np.bincount(grouping.codes[rows])
            effective = counts.sum() ** 2 / max(counts @ counts, 1)
            if np.count_nonzero(counts) > 1 and effective - 1 < RELIABLE_DF:
                df = np.minimum(df, max(effective - 1, 1))
        return replace(estimate, df=df)


def _on_members(fits: NestedFits, members: Array, as_centre: bool) -> NestedFits:
    outcome = fits.outcome
    # A multinomial model is fitted to the classes that these rows have.
    if outcome.rows_per_obs == 1:
        outcome.take(np.flatnonzero(members)).check_complete()
    elif len(np.unique(outcome.observed[members])) < 2:
        raise PredconfError("it has only one class")
    confound_model = fits.confound_model.with_design(on_rows(fits.design, members))
    options = fits.options
    return NestedFits(
        confound_model, options.within(members) if as_centre else options.take(members)
    )


def _fitted_rows(fits: NestedFits, members: Array) -> Array:
    """Mark these observations' fitted rows, without those of any class that none of them is in."""
    outcome = fits.outcome
    if outcome.rows_per_obs == 1:
        return members
    present = np.isin(np.arange(outcome.rows_per_obs), outcome.observed[members])
    return np.outer(members, present).ravel()


def first_sentence(error: PredconfError) -> str:
    """Return the cause that an error names, without its advice."""
    return without_labels(str(error)).split(". ")[0].rstrip(".")


def subsets(analysis: Analysis, group: Any, as_centres: bool = False) -> Iterator[Subset]:
    """Fit the analysis within each level in turn.

    A column that was itself imputed gives each imputation its own members. With `as_centres`, the
    rows of a level that is just one of the fit's groups are taken to be independent.
    """
    factors = [read_levels(fits.design, group)[1] for fits in analysis.nested_fits]
    for level in progress(factors[0].levels, "Groups"):
        members = [
            factor.codes == (factor.levels.index(level) if level in factor.levels else -1)
            for factor in factors
        ]
        try:
            fits = [
                _on_members(*pair, as_centres)
                for pair in zip(analysis.nested_fits, members, strict=True)
            ]
        except PredconfError as error:
            yield Subset(level, members, None, first_sentence(error))
        else:
            within_level = Analysis(fits, analysis.call, imputations=analysis.imputations)
            rows = list(map(_fitted_rows, analysis.nested_fits, members))
            yield Subset(level, members, within_level, rows=rows)
