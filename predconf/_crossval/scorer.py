"""This module has the scikit-learn scorer of what a prediction adds to the confounds."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from predconf._base import Array, PredconfError, check_choice, warn
from predconf._core.arguments import (
    Column,
    Data,
    Estimator,
    Expect,
    FamilyChoice,
    FeatureMatrix,
    LinkName,
    Missing,
    Values,
    WeightType,
)
from predconf._core.calls import Call
from predconf._core.parameters import with_shared_parameters
from predconf._crossval.estimators import predictor_of
from predconf._crossval.outputs import class_scores, length_of, predicted_values
from predconf._crossval.pairing import RowFinder, check_target, places_of_classes
from predconf._crossval.survival_learners import takes_records
from predconf._inference.held_out import signed_drop
from predconf._model.confound_model import ConfoundModel
from predconf._model.placeholder import block_for, is_plain, raw_for
from predconf._model.request import OF_MODEL, Request
from predconf._storage import Storable


@with_shared_parameters
def scorer(
    formula: str,
    data: Data,
    *,
    family: FamilyChoice = "gaussian",
    link: LinkName | None = None,
    event: Hashable | None = None,
    cause: Hashable | None = None,
    missing: Missing = "drop",
    context: Mapping[str, object] | None = None,
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    expect: Expect = "positive",
) -> Scorer:
    """Make a scikit-learn scorer, to choose a model by what it adds to the confounds.

    Give it as ``scoring=`` to ``GridSearchCV``, ``cross_val_score``, ``RFECV`` or
    ``permutation_importance``. The score estimates the increment, ``partition["prediction"]``, less
    what chance gives in a fold of that size. It is negative for a prediction that runs against the
    outcome. It always scores the formula as typed, since a search needs one fixed scale: no check
    corrects it.

    The test rows are found in `data` by the index of X. For arrays, and in ``RFECV`` and
    ``SequentialFeatureSelector``, turn on scikit-learn's metadata routing and pass
    ``rows=np.arange(len(data))`` to ``fit``. Inside `cross_validate`, neither is needed.

    :param formula: the model that judges the predictions, such as ``"y ~ pred + age"``, where
        ``pred`` stands for the estimator's prediction.
    :param data: a data frame with the outcome and the confounds of all rows. Rows with a missing
        value are not scored.
    :param expect: ``"positive"`` if the outcome should rise with the prediction, and ``"negative"``
        if it should fall.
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
    arguments = {
        name: value for name, value in locals().items() if name in ("formula", "data", *OF_MODEL)
    }
    check_choice("expect", expect, ("positive", "negative"))
    confound_model = Request.read(Call("scorer"), arguments).with_values().confound_model()
    if confound_model.outcome.rows_per_obs > 1 and not is_plain(confound_model):
        raise PredconfError(
            "With several classes, write the prediction as plain pred, with no function or "
            "interaction around it."
        )
    # A fault of the confound model must show now: a search would turn it into scores of NaN.
    _ = confound_model.baseline
    return Scorer(
        confound_model, RowFinder.of(confound_model.design), 1 if expect == "positive" else -1
    )


@dataclass(frozen=True, eq=False, repr=False)
class Scorer(Storable, kind="scorer"):
    """A scorer tells scikit-learn what a fitted estimator adds to the confounds.

    `scorer` makes one. A pickle of it, or of a search that uses it, holds the formula's columns,
    and one-way hashes in place of the index's labels.

    >>> import predconf as pc
    >>> from sklearn.linear_model import Ridge
    >>> data = pc.datasets.load_diabetes(predictions=False)
    >>> beyond = pc.scorer("progression ~ pred + bmi", data)
    >>> X, y = data[["s3", "s5"]], data["progression"]
    >>> fitted = Ridge().fit(X[:300], y[:300])
    >>> round(beyond(fitted, X[300:], y[300:]), 2)
    0.11
    """

    _confound_model: ConfoundModel
    _finder: RowFinder
    _expected_sign: int

    def __call__(
        self,
        estimator: Estimator,
        X: FeatureMatrix,
        y: Values | None = None,
        *,
        rows: Values | None = None,
        sample_weight: Values | None = None,
    ) -> float:
        """Score a fitted estimator on test rows. scikit-learn calls this for each fold.

        :param estimator: the fitted estimator.
        :param X: the features of the test rows.
        :param y: what the estimator was trained to predict, for these rows.
        :param rows: the position in the data of each row of X. The default is to find them by the
            index of X.
        :param sample_weight: the weights that a search trains with. The score is weighted by the
            ``weights`` of `scorer`, so there is a warning if these differ from them.
        :returns: the increment, which is negative if the prediction runs against the outcome.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> beyond = pc.scorer("progression ~ pred + bmi", data)
        >>> X, y = data[["s3", "s5"]], data["progression"]
        >>> fitted = Ridge().fit(X[:300], y[:300])
        >>> round(beyond(fitted, X[300:], rows=range(300, 442)), 2)
        0.11
        """
        confound_model = self._confound_model
        outcome = confound_model.outcome
        rows_in_x, observations = self._finder.find(X, rows)
        target = None if y is None else np.asarray(y)
        if target is not None and len(target) != length_of(X):
            raise PredconfError(f"y has {len(target):,} rows, and X has {length_of(X):,}.")
        target = None if target is None else target[rows_in_x]
        if target is not None and rows is None:
            check_target(target, outcome, observations)
        if sample_weight is not None:
            self._check_weights(np.asarray(sample_weight), length_of(X), rows_in_x, observations)
        values = self._prediction(estimator, X, target, observations)
        if values.shape != (outcome.rows_per_obs, length_of(X)) or not np.isfinite(values).all():
            raise PredconfError("The estimator did not give one finite prediction a row.")
        terms, rising = self._terms(values[:, rows_in_x], observations)
        baseline = confound_model.baseline
        drop = signed_drop(baseline, outcome.rows_of(observations), outcome.stack(terms), rising)
        share = outcome.increment(np.abs(drop), baseline.fit.deviance, confound_model.null.deviance)
        return float(share * np.sign(drop) * outcome.sign * self._expected_sign)

    def _accept_sample_weight(self) -> bool:
        # A search with several scorers asks each of them this.
        return True

    def _check_weights(
        self, given: Array, count: int, rows_in_x: Array, observations: Array
    ) -> None:
        """Warn unless the `given` weights of the `count` rows of X are the scorer's own."""
        if given.shape != (count,):
            raise PredconfError(f"sample_weight must have a number for each of {count:,} rows.")
        weights = self._confound_model.design.weights
        model_weights = np.bincount(rows_in_x, None if weights is None else weights[observations])[
            rows_in_x
        ]
        if not np.allclose(
            given[rows_in_x] / model_weights,
            given[rows_in_x[0]] / model_weights[0],
            rtol=1e-6,
            atol=0,
        ):
            warn(
                "The score is not weighted by sample_weight, since the confounds are fitted once "
                "to all rows. To weight it, give the scorer the same weights=."
            )

    def _prediction(self, fitted: Any, X: Any, target: Array | None, observations: Array) -> Array:
        """Give the estimator's (columns, rows) prediction, with classes in the outcome's order."""
        from sklearn.base import is_classifier

        outcome = self._confound_model.outcome
        if not is_classifier(fitted) or takes_records(predictor_of(fitted)):
            if outcome.rows_per_obs > 1:
                raise PredconfError("An outcome of several classes needs a classifier.")
            return predicted_values(fitted, X)
        if outcome.has("horizon="):
            raise PredconfError(
                "A survival outcome needs a regressor, or an estimator of risk scores."
            )
        places, count = places_of_classes(list(fitted.classes_), target, outcome, observations)
        return class_scores(fitted, X, places, count, outcome.rows_per_obs)

    def _terms(self, values: Array, observations: Array) -> tuple[Array, Array]:
        """Give the prediction's terms, and the column whose effect gives the score its sign."""
        if is_plain(self._confound_model):
            return values, values.T.ravel()
        # The other rows repeat these values, so that knots and ranks are those of the test rows.
        every = np.resize(values[0], self._confound_model.design.nobs)
        every[observations] = values[0]
        terms = block_for(self._confound_model, every)[:, observations]
        raw = raw_for(self._confound_model, every)[observations]
        if len(terms) > 1:
            return terms, raw
        return terms, terms[0] * np.sign(terms[0] @ (raw - raw.mean()))

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn that this scorer takes ``rows``. You need not call it yourself.

        :returns: scikit-learn's ``MetadataRequest``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> pc.scorer("progression ~ pred + bmi", data).get_metadata_routing().score.requests
        {'rows': True}
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner="Scorer")
        request.score.add_request(param="rows", alias=True)
        return request

    def __repr__(self) -> str:
        return f"scorer({self._confound_model.design.text!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Each clone of a search copies its scorer, and would fit the confound model again.
        return self

    def _record(self) -> dict[str, Any]:
        record = super()._record()
        record["_setup"] = record.pop("_confound_model").to_record()
        record["_setup"]["design"]["index"] = None  # Even unnamed numbers may be patients'.
        return record

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(ConfoundModel.from_record(record.pop("_setup")), **record)


def bind_scorers(estimator: Any, confound_model: ConfoundModel) -> bool:
    """Prepare the estimator's predconf scorers for cross-validation, and say whether it has any.

    They lose their index, which results must not store. The cross-validation of `confound_model`
    will tell them their rows by position.
    """
    found = False
    for name, value in estimator.get_params().items():
        each = value if isinstance(value, dict) else {None: value}
        ours = {key: part for key, part in each.items() if isinstance(part, Scorer)}
        if ours:
            each = each | {
                key: replace(scorer, _finder=scorer._finder.by_position(confound_model.design))
                for key, scorer in ours.items()
            }
            estimator.set_params(**{name: each if isinstance(value, dict) else each[None]})
            found = True
    return found
