"""A scikit-learn scorer of what a prediction adds to the confounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from predconf._base import Array, PredconfError, check_choice
from predconf._core.arguments import Expect
from predconf._core.calls import Call
from predconf._crossval.estimators import predictor_of
from predconf._crossval.outputs import class_scores, length_of, predicted_values
from predconf._crossval.pairing import RowFinder, check_target, places_of_classes
from predconf._crossval.survival_learners import takes_records
from predconf._inference.held_out import signed_drop
from predconf._model.request import OF_MODEL, Request
from predconf._model.setup import Setup
from predconf._model.stand_in import block_for, is_plain
from predconf._storage import Storable


def scorer(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    event: Any = None,
    cause: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    expect: Expect = "positive",
) -> Scorer:
    """Make a scikit-learn scorer of the increment, to choose a model by what it adds.

    Give it as ``scoring=`` to ``GridSearchCV``, ``cross_val_score``, ``RFECV`` or
    ``permutation_importance``. The score estimates ``partition["prediction"]``, less what chance
    gives in a fold of that size. It is negative for a prediction that runs backwards. The
    arguments of the model are as in `glm`.

    The test rows are found in `data` by the index of X. For arrays, and in ``RFECV``, turn on
    scikit-learn's metadata routing and pass ``rows=np.arange(len(data))`` to ``fit``. Inside
    `cross_validate`, neither is needed.

    :param formula: ``pred`` stands for the estimator's prediction, as in `cross_validate`.
    :param data: the outcome and confounds of all rows. Those with a gap are not scored.
    :param expect: ``"negative"`` if the outcome should fall as the prediction rises.
    :returns: a `Scorer`.

    >>> import predconf as pc
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import cross_val_score
    >>> data = pc.datasets.load_diabetes(predictions=False)
    >>> beyond = pc.scorer("progression ~ pred + age + sex + bmi", data)
    >>> X, y = data[["s3", "s5"]], data["progression"]
    >>> print(cross_val_score(Ridge(), X, y, scoring=beyond).mean().round(2))
    0.13
    """
    arguments = {x: value for x, value in locals().items() if x in ("formula", "data", *OF_MODEL)}
    check_choice("expect", expect, ("positive", "negative"))
    setup = Request.read(Call("scorer"), arguments).with_values().setup()
    if setup.outcome.depth > 1 and not is_plain(setup):
        raise PredconfError("With several classes, write the prediction as plain pred.")
    # A fault of the confound model must show now: a search would turn it into scores of NaN.
    _ = setup.baseline
    return Scorer(setup, RowFinder.of(setup.design), 1 if expect == "positive" else -1)


@dataclass(frozen=True, eq=False, repr=False)
class Scorer(Storable, kind="scorer"):
    """Made by `scorer`. It and its pickles hold the formula's columns and the data's index."""

    _setup: Setup
    _finder: RowFinder
    _expected_sign: int

    def __call__(self, estimator: Any, X: Any, y: Any = None, *, rows: Any = None) -> float:
        """The signed increment of a fitted estimator's prediction for X.

        :param y: what the estimator was trained to predict, for these rows.
        :param rows: the position in the data of each row of X, in place of its index.
        """
        setup, outcome = self._setup, self._setup.outcome
        of_x, observations = self._finder.find(X, rows)
        target = None if y is None else np.asarray(y)
        if target is not None and len(target) != length_of(X):
            raise PredconfError(f"y has {len(target):,} rows, and X has {length_of(X):,}.")
        target = None if target is None else target[of_x]
        if target is not None and rows is None:
            check_target(target, outcome, observations)
        values = self._prediction(estimator, X, target, observations)
        if values.shape != (outcome.depth, length_of(X)) or not np.isfinite(values).all():
            raise PredconfError("The estimator did not give one finite prediction a row.")
        terms, rising = self._terms(values[:, of_x], observations)
        baseline = setup.baseline
        drop = signed_drop(baseline, outcome.rows_of(observations), outcome.stack(terms), rising)
        share = outcome.increment(np.abs(drop), baseline.fit.deviance, setup.null.deviance)
        return float(share * np.sign(drop) * outcome.sign * self._expected_sign)

    def _prediction(self, fitted: Any, X: Any, target: Array | None, observations: Array) -> Array:
        from sklearn.base import is_classifier

        outcome = self._setup.outcome
        if not is_classifier(fitted) or takes_records(predictor_of(fitted)):
            if outcome.depth > 1:
                raise PredconfError("An outcome of several classes needs a classifier.")
            return predicted_values(fitted, X)
        if outcome.has("horizon="):
            raise PredconfError(
                "A survival outcome needs a regressor, or an estimator of risk scores."
            )
        places, count = places_of_classes(list(fitted.classes_), target, outcome, observations)
        return class_scores(fitted, X, places, count, outcome.depth)

    def _terms(self, values: Array, observations: Array) -> tuple[Array, Array]:
        """The prediction's terms, and a column of fitted rows that gives its sign."""
        if is_plain(self._setup):
            return values, values.T.ravel()
        # The other rows repeat these values, so that knots and ranks are those of the test rows.
        every = np.resize(values[0], self._setup.design.nobs)
        every[observations] = values[0]
        terms = block_for(self._setup, every)[:, observations]
        if len(terms) > 1:
            return terms, values[0]
        return terms, terms[0] * np.sign(terms[0] @ (values[0] - values[0].mean()))

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn for `rows`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner="Scorer")
        request.score.add_request(param="rows", alias=True)
        return request

    def __repr__(self) -> str:
        return f"scorer({self._setup.design.text!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Each clone of a search copies its scorer, and would fit the confound model again.
        return self

    def _record(self) -> dict[str, Any]:
        return super()._record() | {"_setup": self._setup.to_record()}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(Setup.from_record(record.pop("_setup")), **record)


def bind_scorers(estimator: Any, setup: Setup) -> bool:
    """Whether it has scorers of ours. They lose their index, which results must not store.

    A cross-validation of `setup` will tell them their rows by position.
    """
    found = False
    for name, value in estimator.get_params().items():
        each = value if isinstance(value, dict) else {None: value}
        ours = {key: x for key, x in each.items() if isinstance(x, Scorer)}
        if ours:
            each = each | {
                key: replace(x, _finder=x._finder.by_position(setup.design))
                for key, x in ours.items()
            }
            estimator.set_params(**{name: each if isinstance(value, dict) else each[None]})
            found = True
    return found
