"""This module holds `Model`, which is a formula bound to data and ready to be fitted."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Self

from predconf._analyses.cured_warnings import warnings_at_fit
from predconf._core.arguments import Column, CovType, Expect
from predconf._core.calls import OF_FIT, Call
from predconf._core.parallel import check_jobs
from predconf._core.parameters import with_shared_parameters
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits
from predconf._model.options import FitOptions
from predconf._model.request import read_fit
from predconf._present.text.sentences import warn_of
from predconf._results.pooling import PooledResults
from predconf._results.results import Results
from predconf._results.spellings import refuse_member_of_results, with_spellings
from predconf._storage import Storable


class Model(Storable, kind="model"):
    """A model holds a formula and its data, ready to be fitted.

    `ols`, `logit`, `glm` and the other constructors make one. One model can be fitted several
    times, with different options.

    :ivar formula: the formula, as text.
    :ivar nobs: the number of rows that will be used.

    >>> import predconf as pc
    >>> model = pc.ols("progression ~ pred + bmi", pc.datasets.load_diabetes())
    >>> model
    <predconf model 'progression ~ pred + bmi' on 221 rows; call .fit()>
    """

    def __init__(
        self, confound_model: ConfoundModel, call: Call, given: Mapping[str, Any] | None = None
    ) -> None:
        self._given = given  # the constructor's arguments, for `update`; they are never stored
        self._confound_model = confound_model
        self._call = call
        self.formula = confound_model.design.text
        self.nobs = confound_model.design.nobs

    if not TYPE_CHECKING:  # which would otherwise accept any misspelled member

        def __getattr__(self, name):
            refuse_member_of_results("A model", name, Results)
            return object.__getattribute__(self, name)

    @property
    def endog_names(self) -> str:
        """This is the outcome's name, under which statsmodels' ``summary_col`` looks for it.

        >>> import predconf as pc
        >>> pc.ols("progression ~ pred + bmi", pc.datasets.load_diabetes()).endog_names
        'progression'
        """
        return self._confound_model.design.outcome_name

    @property
    def exog_names(self) -> list[Any]:
        """This list names the coefficients, in the order of `Results.params`.

        >>> import predconf as pc
        >>> pc.ols("progression ~ pred + bmi", pc.datasets.load_diabetes()).exog_names
        ['Intercept', 'pred', 'bmi']
        """
        return list(NestedFits(self._confound_model, FitOptions()).coefficients.listed[1])

    @with_spellings
    @with_shared_parameters
    def fit(
        self,
        cov_type: CovType | None = None,
        groups: Column | None = None,
        *,
        strata: Column | None = None,
        folds: Column | bool | None = None,
        repeats: Column | None = None,
        expect: Expect = "positive",
        imputations: Column | None = None,
        time: Column | bool | None = None,
        correct: bool = True,
        n_jobs: int | None = None,
    ) -> Results:
        """Fit the model, with and without the prediction and the confounds, on the same rows.

        The arguments say how the rows depend on each other, and where the predictions came from.
        With none, the rows are taken to be independent, and to be new to the model that made the
        predictions.

        :param n_jobs: how many cores may share the work of correcting a large fit, where -1 uses
            all of them. It changes no result.
        :returns: the `Results`, or `PooledResults` if `imputations` is given. Print them to read
            the finding.

        >>> import predconf as pc
        >>> data = pc.simulate.situation("families", effect=0.3, rng=0)
        >>> model = pc.ols("y ~ pred + age + sex", data)
        >>> model.fit(groups="family").test()
        cluster-robust (CR2) t test: t(26.8) = 3.771, p = 0.0008155
        """
        given = {name: value for name, value in locals().items() if name in OF_FIT}
        call = self._call.given(**given)
        parts = read_fit(self._confound_model, **given)
        if imputations is None:
            results = Results(self, parts[0][1], call)
        else:
            alone = self._call.given(**given | {"imputations": None})
            fits = [Results(Model(model, self._call), options, alone) for model, options in parts]
            results = PooledResults(fits, call)
        results._n_jobs = check_jobs(n_jobs)
        if self._given is not None:
            results._given = {**self._given, **{name: copy(value) for name, value in given.items()}}
        warn_of(warnings_at_fit(results._analysis), call)
        return results

    def _record(self) -> dict[str, Any]:
        return {"setup": self._confound_model.to_record(), "call": self._call}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(ConfoundModel.from_record(record["setup"]), record["call"])

    def __repr__(self) -> str:
        return f"<predconf model {self.formula!r} on {self.nobs:,} rows; call .fit()>"
