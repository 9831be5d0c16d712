"""This module makes one result from the fits of multiply imputed data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, usual_verdicts
from predconf._base import PredconfError
from predconf._core.arguments import Data
from predconf._core.calls import Call
from predconf._model.analysis import Analysis
from predconf._model.stacks import require_same_people
from predconf._present.document import Summary
from predconf._present.text import phrases
from predconf._results.quantities import NoPooledForm
from predconf._results.results import Results


def pool(results: Iterable[Results]) -> PooledResults:
    """Combine the fits of multiply imputed data into one result, by Rubin's rules.

    predconf does not impute. Whatever does must use the outcome, the prediction and the confounds.
    If the imputed copies are in one table, ``fit(imputations=...)`` does the same.

    :param results: one fit or cross-validation of the same formula for each imputed data set.
    :returns: `PooledResults`, which are used like any `Results`.

    Here three noisy copies of ``bmi`` stand in for imputations:

    >>> import predconf as pc
    >>> import numpy as np
    >>> data, rng = pc.datasets.load_diabetes(), np.random.default_rng(0)
    >>> copies = [data.assign(bmi=data["bmi"] + rng.normal(size=221)) for _ in range(3)]
    >>> pooled = pc.pool(pc.ols("progression ~ pred + bmi", x).fit() for x in copies)
    >>> pooled.effect.round(2)
              estimate    low   high
    per_sd       30.44  22.50  38.38
    per_unit      0.62   0.46   0.78
    """
    fits = list(results) if isinstance(results, Iterable) else []
    if len(fits) < 2 or not all(
        isinstance(fit, Results) and not isinstance(fit, PooledResults) for fit in fits
    ):
        raise PredconfError(
            "pool takes two fitted results or more, one for each imputed data set: "
            "pool([ols(formula, d).fit() for d in imputed])."
        )
    pooled = PooledResults(fits, fits[0]._analysis.call)
    require_same_people([fit._analysis.first.design for fit in fits])
    return pooled


@dataclass(frozen=True)
class PooledModel:
    """These are the names that the imputations' models share, which tables of fits read."""

    formula: str
    endog_names: str
    exog_names: list[Any]

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NoPooledForm(
            "model.fit() has no pooled form. Use results.update(), which refits each imputation."
        )


class PooledResults(Results, kind="pooled fits"):
    """These are the results of multiply imputed data, combined by Rubin's rules.

    `pool` and ``fit(imputations=...)`` make them. They have the members of `Results`, except those
    that cannot be pooled: the likelihood, `permutation_test`, `to_statsmodels` and `to_pygam`.

    :ivar fits: the `Results` of each imputation.

    >>> import predconf as pc
    >>> import numpy as np
    >>> data, rng = pc.datasets.load_diabetes(), np.random.default_rng(0)
    >>> copies = [data.assign(bmi=data["bmi"] + rng.normal(size=221)) for _ in range(3)]
    >>> pooled = pc.pool(pc.ols("progression ~ pred + bmi", x).fit() for x in copies)
    >>> [round(fit.partial_r2, 3) for fit in pooled.fits], round(pooled.partial_r2, 3)
    ([0.209, 0.208, 0.206], 0.208)
    """

    def __init__(self, fits: Sequence[Results], call: Call) -> None:
        self.fits = list(fits)
        self._call = call
        self._analysis = Analysis.pooled([fit._analysis for fit in fits], call)

    def _arguments(self) -> dict[str, Any]:
        return {"fits": self.fits, "call": self._analysis.call}

    def __dir__(self) -> list[str]:
        likelihoods = ("deviance", "llf", "aic", "bic")
        return [name for name in super().__dir__() if name not in likelihoods]

    @cached_property
    def _verdicts(self) -> Verdicts:
        return usual_verdicts([fit._verdicts for fit in self.fits])

    @property
    def model(self) -> PooledModel:  # type: ignore[override]
        """This names the formula, the outcome and the coefficients. It cannot be fitted again.

        Each of `fits` has a `Model` of its own, and `update` refits them all.

        >>> import predconf as pc
        >>> import numpy as np
        >>> data, rng = pc.datasets.load_diabetes(), np.random.default_rng(0)
        >>> copies = [data.assign(bmi=data["bmi"] + rng.normal(size=221)) for _ in range(3)]
        >>> pooled = pc.pool(pc.ols("progression ~ pred + bmi", x).fit() for x in copies)
        >>> pooled.model.formula
        'progression ~ pred + bmi'
        """
        return PooledModel(self._facts.formula, self._facts.outcome, list(self.params.index))

    def _updated(self, change: str, data: Data | None, options: Mapping[str, Any]) -> Results:
        stacked = {name: text for name, text in self._call.options.items() if name == "imputations"}
        if self._given is not None or (stacked and data is not None):
            return super()._updated(change, data, options)
        if data is not None:
            raise PredconfError(
                "Each imputation has data of its own. Update each of results.fits with its data=, "
                "and pool() them."
            )
        fits = [fit._updated(change, None, options) for fit in self.fits]
        call = fits[0]._analysis.call
        return PooledResults(fits, replace(call, options={**call.options, **stacked}))

    @property
    def fmi(self) -> float:
        """This is the fraction of the information about the prediction that is missing.

        As a rule of thumb, make at least 100 times this many imputations.

        >>> import predconf as pc
        >>> import numpy as np
        >>> data, rng = pc.datasets.load_diabetes(), np.random.default_rng(0)
        >>> copies = [data.assign(bmi=data["bmi"] + rng.normal(size=221)) for _ in range(3)]
        >>> pooled = pc.pool(pc.ols("progression ~ pred + bmi", x).fit() for x in copies)
        >>> round(pooled.fmi, 2)
        0.01
        """
        return self._analysis.default_test[1]

    def to_frame(self) -> pd.DataFrame:
        """Put the main numbers in one row.

        :returns: the data frame of `headline`, with a column for `fmi`.

        >>> import predconf as pc
        >>> import numpy as np
        >>> data, rng = pc.datasets.load_diabetes(), np.random.default_rng(0)
        >>> copies = [data.assign(bmi=data["bmi"] + rng.normal(size=221)) for _ in range(3)]
        >>> pooled = pc.pool(pc.ols("progression ~ pred + bmi", x).fit() for x in copies)
        >>> pooled.to_frame()[["delta_formula", "fmi"]].round(3)
              delta_formula    fmi
        pred          0.151  0.009
        """
        return self.headline().assign(fmi=self.fmi)

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"imputations": len(self.fits), "fmi": self.fmi}

    @property
    def _heading(self) -> str:
        return f"Pooled {phrases.model_name(self._facts)}"

    @property
    def _own_notes(self) -> list[str]:
        notes = more_imputations(len(self.fits), self.fmi)
        if len(sizes := {fit.nobs for fit in self.fits}) > 1:
            notes.append(
                f"The imputations have from {min(sizes):,} to {max(sizes):,} rows. The counts "
                "above are those of the first."
            )
        return notes

    def summary(self) -> Summary:
        summary = super().summary()
        spread = spread_of([fit.partition["prediction"] for fit in self.fits], self.fmi)
        return replace(summary, body=[*summary.body[:-1], spread, summary.body[-1]])


def spread_of(increments: Sequence[float], fmi: float) -> str:
    """Say how much the imputations disagree."""
    return (
        f"Over {len(increments)} imputations the increment as typed runs from "
        f"{min(increments):.4f} to {max(increments):.4f}. The fraction of missing information is "
        f"{fmi:.2f}."
    )


def more_imputations(count: int, fmi: float) -> list[str]:
    """Advise more imputations, if there are too few for the information that is missing."""
    if not count < min(100 * fmi, 100):
        return []
    return [
        f"With so much information missing, {100 * fmi:.0f} imputations would give a steadier "
        "p-value."
    ]
