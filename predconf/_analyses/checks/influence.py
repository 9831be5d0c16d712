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

_Z_OF_A_TENTH = 1.645
# A value is far out when it lies this many SDs of the other rows away, and such rows hold
# this share.
_FAR = 6.0
_SHARE = 0.1
_GAP = 4.0  # times the farthest other row, which the tail of a skewed variable seldom is
_MOST_ROWS = 10
_STRETCH = 1.3  # how much larger far rows must make the SD of the prediction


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


def _far_out(values: Array) -> Array:
    """Return the outliers among centred values: the most rows that a wide gap parts from the
    rest.
    """
    total = values @ values
    largest = max(values.max(), -values.min()) ** 2
    if largest * _MOST_ROWS <= _SHARE * total or len(values) < 12:
        return np.zeros(0, int)
    # A far row drags the mean along, and hides those that are less far.
    distances = np.abs(values - np.median(values))
    most = min(_MOST_ROWS, len(values) // 10)
    top = np.argpartition(-distances, most)[: most + 1]
    top = top[np.argsort(-distances[top])]
    for count in range(most, 0, -1):
        nearest = distances[top[count - 1]]
        rows = top[:count]
        if (
            nearest > _GAP * distances[top[count]] > 0
            and nearest > _FAR * np.delete(values, rows).std()
        ):
            return rows
    return np.zeros(0, int)


def _stretching(fits: NestedFits) -> Verdict:
    """Flag outliers on the term's own scale. They distort the estimates, even if they leave z
    alone.
    """
    columns = fits.confound_model.prediction_matrix.columns
    design = fits.design
    if len(columns) != 1 or not len(rows := _far_out(columns[0] - columns[0].mean())):
        return Verdict()
    if (ratio := float(columns[0].std() / np.delete(columns[0], rows).std())) < _STRETCH:
        return Verdict()
    values = {"count": len(rows), "term": design.formula.label(design.prediction_terms[0])}
    remedy = {"drop": _rows(design, rows)}
    return Verdict(np.nan, True, found("outlying_term", ratio=ratio, remedy=remedy, **values))


def _outlying(fits: NestedFits, checks: Checks, confounds: Sequence[Confound]) -> dict[str, Array]:
    """Return the outliers of the prediction, of the outcome and of each confound, by name."""
    design = fits.design
    rows_per_obs = checks.rows_per_obs
    columns = {", ".join(design.prediction): checks.prediction}
    if not checks.categorical:
        columns[design.outcome_name] = checks.outcome
    rows = {name: _far_out(values) // rows_per_obs for name, values in columns.items()}
    for confound in (
        confound for confound in confounds if confound.numeric and confound.distinct > 2
    ):
        values = confound.values.to_numpy()
        rows[confound.name] = _far_out(values - confound.sample[len(confound.sample) // 2])
    return {name: far for name, far in rows.items() if len(far)}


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
    """Flag a few rows that decide the test, or that lie far out and change it much."""
    design = fits.design
    heavy = checks.heavy_observations() if fits.test.pvalue < 0.05 else np.zeros(0, int)
    zs = _z_without(fits, heavy) if len(heavy) else None
    if zs and abs(zs[1]) < _Z_OF_A_TENTH:
        remedy = {"drop": _rows(design, heavy)}
        return Verdict(np.nan, True, found("decisive_rows", count=len(heavy), remedy=remedy))
    outlying = _outlying(fits, checks, confounds)
    rows = np.unique(np.concatenate([np.zeros(0, int), *outlying.values()]))
    zs = _z_without(fits, rows) if 0 < len(rows) <= _MOST_ROWS else None
    if not zs or (size := max(map(abs, zs))) < CRITICAL_Z or abs(zs[0] - zs[1]) < max(1, size / 5):
        return _stretching(fits)
    values = {"count": len(rows), "names": list(outlying), "before": zs[0], "after": zs[1]}
    return Verdict(
        np.nan, True, found("outlying_rows", remedy={"drop": _rows(design, rows)}, **values)
    )
