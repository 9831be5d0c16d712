"""This module fits a model again with some changes, as R's update() does."""

from __future__ import annotations

import ast
import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from predconf._analyses.checks.stored import checked_again, lost_columns
from predconf._analyses.cured_warnings import warnings_at_fit
from predconf._base import PredconfError, nearest
from predconf._core.arguments import Data
from predconf._core.calls import Call
from predconf._formula.syntax.updating import updated_formula
from predconf._model.confound_model import ConfoundModel
from predconf._present.text.sentences import warn_of
from predconf._results.quantities import Quantities
from predconf._results.spellings import refuse_familiar_argument

if TYPE_CHECKING:
    from predconf._results.model import Model
    from predconf._results.results import Results

_OF_SAMPLING = {"groups", "time", "folds", "repeats", "imputations"}
RELOADED = "Results that were saved keep only their formula's columns, so give update() data=."


class Updating(Quantities):
    """This mixin gives results `update`."""

    #: The arguments of the constructor and of `fit`. They hold all the data, so are never stored.
    _given: Mapping[str, Any] | None = None

    def update(
        self, formula: str | None = None, data: Data | None = None, **options: object
    ) -> Results:
        """Fit again with another formula, other data or other options. These results do not change.

        Results that were saved and loaded keep only their formula's columns, so any other column
        needs `data`. A cross-validation keeps its rows and folds, and takes only a new right side.

        :param formula: the new formula. A dot stands for that side of the old one, as in ``". ~ . +
            s(age)"`` or ``". ~ . - site"``.
        :param data: other data. The default is the data as they were when the model was made.
        :param options: any arguments of the constructor or of `Model.fit`, such as ``subset=`` or
            ``groups=``. The others stay as they were, and None restores a default.
        :returns: new results.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.update(". ~ . - age + s(bp)").model.formula
        'progression ~ pred + bmi + s(bp)'
        >>> results.update(cov_type="HC3").cov_type
        'HC3'
        """
        change = ". ~ ." if formula is None else formula
        return self._updated(change, data, options)

    def _updated(self, change: str, data: Data | None, options: Mapping[str, Any]) -> Results:
        if self._given is None and data is None:
            return self._updated_from_stored(change, options)
        formula = updated_formula(self._analysis.first.design.formula, change)
        changes = {**options, "formula": formula} | ({} if data is None else {"data": data})
        return _call_again(self._analysis.call, self._given, changes)

    @abstractmethod
    def _updated_from_stored(self, change: str, options: Mapping[str, Any]) -> Results:
        """Update results that hold only their formula's columns."""


def with_formula(confound_model: ConfoundModel, call: Call, formula: str) -> ConfoundModel:
    """Change the formula of a model whose constructor's arguments are no longer known."""
    design = confound_model.design
    missing = recalled_arguments(call, lambda name: name == "missing")
    return ConfoundModel(
        design.with_formula(formula, **missing), confound_model.family, confound_model.weight_type
    )


def refit_stored(results: Results, change: str, options: Mapping[str, Any]) -> Results:
    """Refit a single model to the columns that it kept."""
    old = results._model
    call = results._call
    of_model, of_fit = _parameters(call, options)
    if changed := [name for name in options if name in of_model]:
        raise PredconfError(f"{changed[0]}= cannot be changed on the stored columns. {RELOADED}")
    formula = updated_formula(old._confound_model.design.formula, change)
    with advising(RELOADED):
        confound_model = with_formula(old._confound_model, call, formula)
    model = type(old)(confound_model, old._call)
    if not options and np.array_equal(confound_model.design.used, old._confound_model.design.used):
        # The groups and folds are kept as codes of these very rows, although their columns are not.
        updated = type(results)(model, results._options, call)
        warn_of(warnings_at_fit(updated._analysis), call)
        return _with_lost_flags(updated, results)
    given = recalled_arguments(call, lambda name: name in of_fit and name not in options)
    arguments = {name: value for name, value in {**given, **options}.items() if value is not None}
    with advising(RELOADED):
        updated = model.fit(**arguments)
    return updated if _OF_SAMPLING & set(options) else _with_lost_flags(updated, results)


def _with_lost_flags(updated: Results, stored: Results) -> Results:
    """Keep the flags about columns that were not stored, which no new check could raise."""
    if lost_columns(updated._analysis, stored._verdicts):
        updated._verdicts = checked_again(updated._analysis, stored._verdicts)
    return updated


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Add this advice to the error for a column that is absent."""
    try:
        yield
    except PredconfError as error:
        if "have no column" not in str(error):
            raise
        raise PredconfError(f"{error} {advice}") from None


def recalled_arguments(call: Call, names: Callable[[str], bool]) -> dict[str, Any]:
    """Read these of a stored call's arguments back from their text. An array has no such text."""
    arguments = {}
    for name in filter(names, call.options):
        with suppress(ValueError, SyntaxError):
            arguments[name] = ast.literal_eval(call.options[name])
        if name not in arguments:
            raise PredconfError(
                f"Results that were saved do not keep the {name}= that they were given. Give it "
                "to update() again."
            )
    return arguments


def _constructor(call: Call) -> Callable[..., Model]:
    from predconf._results.constructors import BY_NAME  # which imports this module

    if call.function not in BY_NAME:
        raise PredconfError(
            "update() repeats the call of a constructor such as ols(), and these results did not "
            "come from one. Make them again with the change."
        )
    return BY_NAME[call.function]


def _parameters(call: Call, changed: Iterable[str]) -> tuple[list[str], list[str]]:
    """Name the parameters of the constructor and of `fit`. Any other change is refused."""
    from predconf._results.model import Model  # which imports this module

    of_model = list(inspect.signature(_constructor(call)).parameters)
    of_fit = list(inspect.signature(Model.fit).parameters)[1:]
    for name in changed:
        if name not in of_model and name not in of_fit:
            refuse_familiar_argument("update", name)
            raise PredconfError(
                f"Neither {call.function}() nor fit() has {name}=. "
                f"{nearest(name, [*of_model, *of_fit])}"
            )
    return of_model, of_fit


def _call_again(call: Call, given: Mapping[str, Any] | None, changes: Mapping[str, Any]) -> Results:
    """Call the constructor and `fit` again, with their `given` arguments if those are known."""
    of_model, of_fit = _parameters(call, changes)
    if given is None:
        given = recalled_arguments(call, lambda name: name not in changes)
    arguments = {name: value for name, value in {**given, **changes}.items() if value is not None}
    model = _constructor(call)(**{name: arguments[name] for name in of_model if name in arguments})
    return model.fit(**{name: arguments[name] for name in of_fit if name in arguments})
