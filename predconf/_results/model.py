"""A formula bound to data, ready to be fitted."""

from __future__ import annotations

from typing import Any, Self

from predconf._core.arguments import CovType, Expect
from predconf._core.calls import OF_FIT, Call
from predconf._model.request import read_fit
from predconf._model.setup import Setup
from predconf._present.text.sentences import warn_of
from predconf._results.pooling import PooledResults
from predconf._results.results import Results
from predconf._storage import Storable


class Model(Storable, kind="model"):
    """A formula bound to data. Made by `ols`, `logit`, `glm` and the other constructors."""

    def __init__(self, setup: Setup, call: Call) -> None:
        self._setup, self._call = setup, call
        self.formula = setup.design.text
        self.nobs = setup.design.nobs

    def fit(
        self,
        cov_type: CovType | None = None,
        groups: Any = None,
        *,
        strata: Any = None,
        folds: Any = None,
        repeats: Any = None,
        expect: Expect = "positive",
        imputations: Any = None,
        time: Any = None,
    ) -> Results:
        """Fit the null, confound, prediction and full models on the same rows.

        :param cov_type: ``"nonrobust"`` (the default), ``"HC0"`` to ``"HC3"``, or ``"cluster"``.
            With `groups`, ``"CR0"`` is R's plain sandwich, with no small-sample correction. For a
            survey, ``"CR2"`` adds that correction.
        :param groups: a column name or array that marks dependent rows, such as families or a
            survey's sampling units, or a list of two that are crossed, such as
            ``["person", "item"]``. It implies ``"cluster"``, and is the default for resampling.
        :param time: for a time series, the column of each row's time, or True for the order of
            the rows. With `groups`, the rows are a panel.
        :param strata: a survey's strata, with ``weight_type="sampling"``.
        :param folds: for out-of-fold predictions, the column of each row's fold, or True if the
            folds were not kept. The test is then the one-sided fold test.
        :param repeats: the column that tells stacked repeats or seeds of those apart.
        :param expect: ``"negative"`` where the outcome should fall as the prediction rises.
        :param imputations: the column that numbers stacked imputations, as SPSS, Stata and mice
            save them. The result is that of `pool`. The original data, numbered 0, are left out.
        """
        given = {name: value for name, value in locals().items() if name in OF_FIT}
        call, parts = self._call.given(**given), read_fit(self._setup, **given)
        if imputations is None:
            results = Results(self, parts[0][1], call)
        else:
            alone = self._call.given(**given | {"imputations": None})
            fits = [Results(Model(x, self._call), options, alone) for x, options in parts]
            results = PooledResults(fits, call)
        warn_of(results._analysis.doubts, call)
        return results

    def _record(self) -> dict[str, Any]:
        return {"setup": self._setup.to_record(), "call": self._call}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(Setup.from_record(record["setup"]), record["call"])

    def __repr__(self) -> str:
        return f"<predconf model {self.formula!r} on {self.nobs:,} rows; call .fit()>"
