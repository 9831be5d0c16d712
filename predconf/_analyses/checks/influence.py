"""This check finds single rows that decide the result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from predconf._analyses.checks.confounds import Confound
from predconf._analyses.checks.residuals import z_of
from predconf._base import Array, PredconfError
from predconf._core.findings import Rows, Verdict, found
from predconf._design.design import Design
from predconf._inference.checks import CRITICAL_Z, Checks
from predconf._model.nested_fits import NestedFits

_Z_AT_P_OF_A_TENTH = 1.645
_OUTLIER_SDS = 6.0  # an outlier lies this many of the other rows' SDs from the median
_OUTLIERS_SHARE = 0.1  # the least share of the sum of squares that the outliers hold together
_OUTLIER_JUMP = 4.0  # times the farthest other row, which the tail of a skewed variable seldom is
_MOST_ROWS = 10
_LEAST_SD_RATIO = 1.3  # how much larger the outliers must make the SD of the prediction


def _rows(design: Design, observations: Array) -> Rows:
    """Point to these observations in the user's data."""
    table = design.table
    places = np.flatnonzero(design.used)[observations]
    labels = None if table.index is None else table.index[places]
    if table.source_rows is not None:
        places = table.source_rows[places]
    unique = table.index is not None and (table.source_rows is not None or table.index.is_unique)
    plain = unique and labels is not None and labels.dtype.kind in "iuOUT"
    outcome = next(
        (name for name in design.variables_of((design.formula.outcome,)) if name in table), None
    )
    return Rows(np.unique(places).tolist(), labels.unique().tolist() if plain else None, outcome)  # type: ignore[union-attr]


def _outliers(values: Array) -> Array:
    """Return the outliers among centred values: the most rows that lie apart from all the rest."""
    total = values @ values
    largest = max(values.max(), -values.min()) ** 2
    if largest * _MOST_ROWS <= _OUTLIERS_SHARE * total or len(values) < 12:
        return np.zeros(0, int)
    # An outlier drags the mean along, and so hides the less extreme ones.
    distances = np.abs(values - np.median(values))
    most = min(_MOST_ROWS, len(values) // 10)
    top = np.argpartition(-distances, most)[: most + 1]
    top = top[np.argsort(-distances[top])]
    for count in range(most, 0, -1):
        nearest = distances[top[count - 1]]
        rows = top[:count]
        if (
            nearest > _OUTLIER_JUMP * distances[top[count]] > 0
            and nearest > _OUTLIER_SDS * np.delete(values, rows).std()
        ):
            return rows
    return np.zeros(0, int)


def _inflated_sd(fits: NestedFits) -> Verdict:
    """Flag outliers that inflate the prediction's SD. They distort the estimates, if not the
    test.
    """
    columns = fits.confound_model.prediction_matrix.columns
    design = fits.design
    if len(columns) != 1 or not len(rows := _outliers(columns[0] - columns[0].mean())):
        return Verdict()
    if (ratio := float(columns[0].std() / np.delete(columns[0], rows).std())) < _LEAST_SD_RATIO:
        return Verdict()
    values = {"count": len(rows), "term": design.formula.label(design.prediction_terms[0])}
    remedy = {"drop": _rows(design, rows)}
    return Verdict(
        flagged=True, finding=found("outlying_term", ratio=ratio, remedy=remedy, **values)
    )


def _outlying(fits: NestedFits, checks: Checks, confounds: Sequence[Confound]) -> dict[str, Array]:
    """Return the outliers of the prediction, of the outcome and of each confound, by name."""
    design = fits.design
    rows_per_obs = checks.rows_per_obs
    columns = {", ".join(design.prediction): checks.prediction}
    if not checks.categorical:
        columns[design.outcome_name] = checks.outcome
    rows = {name: _outliers(values) // rows_per_obs for name, values in columns.items()}
    for confound in (
        confound for confound in confounds if confound.numeric and confound.distinct > 2
    ):
        values = confound.values.to_numpy()
        rows[confound.name] = _outliers(values - confound.sample[len(confound.sample) // 2])
    return {name: outliers for name, outliers in rows.items() if len(outliers)}


def _z_without(fits: NestedFits, observations: Array) -> tuple[float, float] | None:
    """Return the z of the fit's own test with these observations, and without them."""
    kept = np.ones(fits.design.nobs, bool)
    kept[observations] = False
    try:
        rest = fits.of_observations(kept)
    except PredconfError:  # the other rows may not be enough for a fit
        return None
    return z_of(fits), z_of(rest)


def influence(fits: NestedFits, checks: Checks, confounds: Sequence[Confound]) -> Verdict:
    """Flag a few rows that decide the test, or outliers that change it much."""
    design = fits.design
    influential = checks.influential_observations() if fits.test.pvalue < 0.05 else np.zeros(0, int)
    zs = _z_without(fits, influential) if len(influential) else None
    if zs and abs(zs[1]) < _Z_AT_P_OF_A_TENTH:
        remedy = {"drop": _rows(design, influential)}
        return Verdict(
            flagged=True, finding=found("decisive_rows", count=len(influential), remedy=remedy)
        )
    outlying = _outlying(fits, checks, confounds)
    rows = np.unique(np.concatenate([np.zeros(0, int), *outlying.values()]))
    zs = _z_without(fits, rows) if 0 < len(rows) <= _MOST_ROWS else None
    if not zs or (size := max(map(abs, zs))) < CRITICAL_Z or abs(zs[0] - zs[1]) < max(1, size / 5):
        return _inflated_sd(fits)
    values = {"count": len(rows), "names": list(outlying), "before": zs[0], "after": zs[1]}
    return Verdict(
        flagged=True, finding=found("outlying_rows", remedy={"drop": _rows(design, rows)}, **values)
    )
