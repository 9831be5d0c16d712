"""This module has `cross_validate`, which tests out-of-fold predictions beyond the confounds."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._base import Array, PredconfError
from predconf._core.arguments import (
    Alternative,
    Censoring,
    Column,
    CovType,
    Data,
    Estimator,
    Expect,
    FamilyChoice,
    FeatureMatrix,
    Folds,
    LinkName,
    Missing,
    PermutedStatistic,
    PlotKind,
    Seed,
    WeightType,
)
from predconf._core.calls import OF_FIT, Call
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding, found
from predconf._core.parameters import with_shared_parameters
from predconf._crossval.estimators import describe_estimator, estimator_name, warn_if_frozen
from predconf._crossval.learner import Learner
from predconf._crossval.refitting import permute_refitted
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.splits import Splits
from predconf._crossval.training import (
    ADJUSTED_METHODS,
    ADJUSTED_NOTE,
    BACKWARDS_ADVICE,
    Train,
    Training,
)
from predconf._crossval.updating import CALL_AGAIN, updated_splits
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.request import OF_MODEL
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import partition_bars
from predconf._present.tables import ReportTable
from predconf._present.text.sentences import say_all
from predconf._results.model import Model
from predconf._results.permutation import PermutationResults
from predconf._results.report import report_sections
from predconf._results.report_contents import Contents
from predconf._results.results import Results
from predconf._storage import Deferred, Sealed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MODELS = 10


@with_shared_parameters
def cross_validate(
    estimator: Estimator,
    X: FeatureMatrix,
    formula: str,
    data: Data,
    *,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    groups: Column | None = None,
    n_jobs: int | None = None,
    link: LinkName | None = None,
    event: Hashable | None = None,
    cause: Hashable | None = None,
    missing: Missing = "drop",
    context: Mapping[str, object] | None = None,
    weights: Column | None = None,
    weight_type: WeightType | None = None,
    offset: Column | None = None,
    cov_type: CovType | None = None,
    strata: Column | None = None,
    expect: Expect = "positive",
    time: Column | bool | None = None,
    train: Train = "raw",
    correct: bool = True,
) -> CrossValidationResults:
    """Cross-validate an estimator, and ask what its predictions add to the confounds.

    Each row is predicted by a model that was trained without it, and the predictions get the
    one-sided fold test. Rows that lack the outcome or a confound are dropped before the split. For
    imputed data, `pool` one cross-validation of each imputation.

    For a survival outcome, a regressor is trained on martingale residuals. Any other estimator gets
    scikit-survival's array of events and times, and must predict a risk.

    :param estimator: a scikit-learn estimator or pipeline. It is cloned, and never changed.
    :param X: the features, with a row for each row of `data`.
    :param formula: the model that judges the predictions, such as ``"y ~ pred + age"``. The
        estimator learns its left side, and ``pred`` stands for the prediction. For a classifier,
        that is the event's probability, or else its decision function; for grades, it is the
        expected grade.
    :param cv: the folds. A number makes that many, unshuffled, with classes spread evenly and
        `groups` kept whole. It may also be a column that gives each row's fold or site, a
        scikit-learn splitter, or a list of (train, test) row numbers.
    :param groups: a column name or array that marks rows which belong together, such as families.
        Each group stays in one fold, and the test allows for them.
    :param time: for a time series, the column that gives each row's time, or True if the rows are
        in order of time. A number of folds then cuts the series into unbroken stretches.
    :param train: ``"raw"`` trains on the features and the outcome as they are. ``"adjusted"`` first
        takes what the confounds explain out of the features and, for a regressor, out of the
        outcome, within each training fold. That aims the estimator at what lies beyond the
        confounds. The test is the same.
    :param weights: each row's weight in the formula's models, as a column name or an array. The
        estimator gets no ``sample_weight``.
    :param offset: a term of the formula's models whose coefficient is fixed at 1, as a column name
        or an array. The estimator does not get it, though with ``train="adjusted"`` a regressor's
        target allows for it and for the weights.
    :returns: `CrossValidationResults`, which are used like any `Results`.

    >>> import predconf as pc
    >>> from sklearn.linear_model import Ridge
    >>> data = pc.datasets.load_diabetes(predictions=False)
    >>> X = data[["s3", "s5"]]
    >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
    >>> results.partition.round(2).to_dict()
    {'prediction': 0.12, 'shared': 0.23, 'confounds': 0.12, 'unexplained': 0.54}
    >>> results.test().method
    'fold test'
    """
    options = {name: value for name, value in locals().items() if name in (*OF_MODEL, *OF_FIT)}
    splits = Splits.draw(Call("cross_validate").given(train=train), formula, data, cv, **options)
    learner = Learner(estimator, splits.select_rows(X), FoldScoring(splits, Training.read(train)))
    warn_if_frozen(estimator)
    return train_folds(learner, n_jobs)


def train_folds(learner: Learner, n_jobs: int | None) -> CrossValidationResults:
    """Train the learner in every fold, and give the results."""
    estimators, predictions = learner.fit_folds(n_jobs)
    names = estimator_name(learner.estimator), describe_estimator(learner.estimator)
    training = Sealed((learner.estimator, learner.X, estimators))
    return CrossValidationResults(learner.scoring, predictions, training, names, n_jobs)


def remarks_on_scoring(scoring: FoldScoring) -> list[Finding]:
    """List the remarks that apply to how the folds were scored."""
    applies = {"fold_is_group": scoring.within_groups, "pooled_folds": scoring.pooled}
    return [found(code) for code in applies if applies[code]]


class CrossValidationResults(Results, kind="cross-validation"):
    """These results hold cross-validated predictions, and what they add to the confounds.

    `cross_validate` makes them. They have every member of `Results`, and also keep each fold's
    estimator, so that `permutation_test` can train again.

    >>> import predconf as pc
    >>> from sklearn.linear_model import Ridge
    >>> data = pc.datasets.load_diabetes(predictions=False)
    >>> X = data[["s3", "s5"]]
    >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
    >>> round(results.partial_r2, 2)
    0.18
    """

    def __init__(
        self,
        scoring: FoldScoring,
        predictions: Array,
        training: Sealed,
        names: tuple[str, str],
        n_jobs: int | None,
        of_models: Deferred[Array | None] | None = None,
    ) -> None:
        self._of_models = of_models or Deferred(self._predict_all_rows)
        self._scoring = scoring
        self._splits = scoring.splits
        self._predictions = predictions
        self._training = training  # It holds the estimator, X, and each fold's fitted estimator.
        self._names = names  # They are the estimator's short name and its full description.
        self._n_jobs = n_jobs

    def _arguments(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "splits": self._splits.to_record(),
            "predictions": self._predictions,
            "of_models": self._of_models,
        }
        record["train"] = self._scoring.training
        return record | {"training": self._training, "names": self._names}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        scoring = FoldScoring(Splits.from_record(record.pop("splits")), record.pop("train", None))
        record.setdefault("of_models", Deferred.known(None))
        return super()._from_record({"scoring": scoring, "n_jobs": None, **record})

    @cached_property
    def _analysis(self) -> Analysis:
        return self._scoring.analysis(self._predictions, self._of_models)

    def _updated(self, change: str, data: Data | None, options: Mapping[str, Any]) -> Results:
        if data is not None or options:
            raise PredconfError(f"update() changes only a cross-validation's formula. {CALL_AGAIN}")
        scoring = FoldScoring(updated_splits(self._splits, change), self._scoring.training)
        if scoring.training.adjusted:  # so what the estimator learns depends on the confounds
            estimator, X, _ = self._training.value
            return train_folds(Learner(estimator, X, scoring), self._n_jobs)
        return CrossValidationResults(
            scoring, self._predictions, self._training, self._names, self._n_jobs
        )

    def _predict_all_rows(self) -> Array | None:
        """Predict all rows by some of the first repeat's estimators, to see how they differ."""
        if not self._scoring.can_measure_instability:
            return None
        count = self._splits.rounds.count(0)
        learner = self._learner
        folds = np.linspace(0, count - 1, min(count, _MOST_MODELS)).round().astype(int).tolist()
        values = np.vstack(
            [learner.predict_all_rows(fold, self.estimators[fold]) for fold in folds]
        )
        # The user holds the estimators, and may have trained them again since.
        stored = self._predictions[0, 0, 0]
        tests = (self._splits.pairs[fold][1] for fold in folds)
        same = all(
            np.allclose(predicted[test], stored[test], 1e-4)
            for predicted, test in zip(values, tests, strict=True)
        )
        return values if same and np.isfinite(values).all() else None

    @property
    def model(self) -> Model:
        """This is a `Model` of the formula, with the first repeat's predictions as ``pred``.

        To fit it yourself, give ``folds=``, as those predictions come from cross-validation.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> results.model.fit(folds=True).test().method
        'fold test'
        """
        given = self._splits.call.options
        options = {name: text for name, text in given.items() if name in OF_MODEL}
        return Model(self._scoring.confound_models(self._predictions)[0][0], Call("glm", options))

    @property
    def _learner(self) -> Learner:
        estimator, X, _ = self._training.value
        return Learner(estimator, X, self._scoring)

    @property
    def estimators(self) -> list[Any]:
        """This list holds the estimator that was trained for each fold.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> [round(float(fitted.coef_[0]), 1) for fitted in results.estimators]
        [-1.4, -1.2, -1.2, -1.2, -1.2]
        """
        return self._training.value[2]

    @property
    def nobs(self) -> int:
        """This is the number of rows that were used.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> results.nobs
        442
        """
        return self._splits.nobs

    @property
    def predictions(self) -> Any:
        """This Series holds each row's prediction, from the model that was trained without it.

        With repeats, it is their mean. For several classes it is a data frame, with a column for
        each class.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> results.predictions.head(3).round().tolist()
        [185.0, 75.0, 168.0]
        """
        values = np.ma.masked_invalid(self._predictions[0]).mean(axis=0).filled(np.nan)
        index = self._splits.confound_model.design.index
        if len(values) > 1:
            return pd.DataFrame(values.T, index, self._scoring.outcome.classes)
        return pd.Series(values[0], index, name="pred")

    @cached_property
    def _folds(self) -> pd.DataFrame:
        return self._scoring.fold_table(self._predictions)

    @property
    def _written_folds(self) -> pd.DataFrame:
        """This is the table of folds for reports and JSON, where no label may name a person."""
        if self._scoring.pooled:
            return self._folds
        return self._folds.set_axis(pd.Index(self._splits.written_names, name="fold"))

    @property
    def folds(self) -> pd.DataFrame:
        """This table has the partition within each test fold, to show how much the folds differ.

        As in `partition`, the column ``prediction`` is the increment. A fold has few rows, so these
        shares are too high: report `partition`, and not their mean. A fold that cannot be fitted by
        itself gets NaN.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> results.folds["prediction"].round(2).tolist()
        [0.15, 0.13, 0.1, 0.12, 0.13]
        """
        return self._folds.copy()

    @with_shared_parameters
    def permutation_test(
        self,
        n_resamples: int = 999,
        *,
        statistic: PermutedStatistic = "studentized",
        blocks: Column | None = None,
        groups: Column | None = None,
        alternative: Alternative | None = None,
        rng: Seed | None = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Test that the features add nothing, by shuffling them and cross-validating again.

        The rows of X are shuffled, while the outcome and the confounds stay together.

        :param n_resamples: the number of permutations. Each one repeats the whole cross-validation.
        :param statistic: ``"studentized"`` holds under unequal variances. ``"delta"`` is the mean
            of the folds' increments, and does not.
        :param groups: a column name or array that marks rows which are moved together. The default
            is the cross-validation's groups, unless `blocks` lie inside those, or each fold is one
            group.
        :param alternative: ``"greater"``, ``"less"`` or ``"two-sided"``. A trained model should
            predict in the right direction, so the default is the side that ``expect`` names. A
            prediction of several columns has no direction.
        :param rng: a seed or a numpy ``Generator``, which makes the shuffles repeatable. A random
            estimator needs its own ``random_state`` too.
        :param n_jobs: how many workers share the work, where -1 uses every core. The default is
            what `cross_validate` was given.
        :returns: `PermutationResults`, with the ``pvalue``.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> results.permutation_test(99, rng=0).pvalue
        0.01
        """
        result = permute_refitted(
            self._learner,
            self.estimators,
            self._predictions,
            n_resamples,
            statistic,
            blocks,
            groups,
            alternative or self._splits.options.side,
            rng,
            self._n_jobs if n_jobs is None else n_jobs,
        )
        return self._kept("permutation", result)

    def to_frame(self) -> pd.DataFrame:
        """Give the table of `folds`. For one row with the result of all folds, use `headline`.

        :returns: a data frame with a row for each fold, in which ``prediction`` is the increment.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> len(results.to_frame())
        5
        """
        return self.folds

    def _numbers(self) -> dict[str, Any]:
        origin = {"estimator": self._names[1], "splitter": self._splits.splitter}
        return super()._numbers() | origin | {"folds": self._written_folds}

    @property
    def _heading(self) -> str:
        return f"Cross-validated {self._names[0]}"

    @property
    def _own_notes(self) -> list[str]:
        return [*say_all(remarks_on_scoring(self._scoring), self._facts), *self._training_notes]

    @property
    def _training_notes(self) -> list[str]:
        if self._scoring.training.adjusted:
            return [ADJUSTED_NOTE]
        backwards = self._analysis.direction < 0 < self._analysis.facts.expected_sign
        if backwards and self._analysis.facts.confounds and self._analysis.test().pvalue > 0.975:
            return [f"The prediction runs backwards. {BACKWARDS_ADVICE}"]
        return []

    @with_shared_parameters
    def plot(
        self,
        kind: PlotKind | Literal["folds"] = "partition",
        term: str | None = None,
        *,
        ax: Axes | None = None,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring | None = None,
    ) -> Axes:
        """Draw the partition in each fold, or any of the pictures of `Results.plot`.

        :param kind: ``"folds"`` shows each fold's own partition beside that of all rows. The others
            are ``"partition"``, ``"added_variable"``, ``"confound"``, ``"observed"``,
            ``"distribution"``, ``"quantiles"``, ``"calibration"``, ``"roc"``, ``"risk"``,
            ``"decision"``, ``"residuals"``, ``"scale"`` and ``"qq"``.
        :param term: for ``"confound"``, the name of the confound. The default is the first.
        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> from sklearn.linear_model import Ridge
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X = data[["s3", "s5"]]
        >>> results = pc.cross_validate(Ridge(), X, "progression ~ pred + bmi", data)
        >>> ax = results.plot("folds")
        """
        if kind != "folds":
            return super().plot(
                kind, term, ax=ax, horizon=horizon, prevalence=prevalence, censoring=censoring
            )
        if term is not None or self._settings(prevalence, horizon, None, censoring).given:
            raise PredconfError('plot("folds") takes no argument but ax=.')
        return self._plot_folds(self._folds, ax)

    def _plot_folds(self, folds: pd.DataFrame, ax: Axes | None) -> Axes:
        frame = folds[list(PARTS)].dropna().iloc[:20].rename(index=lambda name: f"fold {name}")
        frame.loc["all rows"] = self.partition
        return partition_bars(frame, f"Share of {self._scoring.outcome.words.variation}", ax)

    @property
    def _origin(self) -> str:
        """This sentence tells a report's methods section where the predictions came from."""
        splits = self._splits
        origin = f"Predictions came from {self._names[1]}, cross-validated {splits.description}. "
        return origin + ADJUSTED_METHODS if self._scoring.training.adjusted else origin

    def _sections(self, contents: Contents | None = None) -> list[Section]:
        sections = report_sections(contents or Contents.of(self), self._own_notes, self._origin)
        caption = (
            "The partition in each test fold, where the confounds are overfitted, and in all rows."
        )
        figure = Figure(caption, lambda ax: self._plot_folds(self._written_folds, ax))
        table = ReportTable(
            "Each test fold by itself (prediction is the increment)",
            self._written_folds,
            most_rows=30,
        )
        folds = Summary("The folds, for the formula as typed", "", [table])
        return [*sections, Section(folds, "", [figure], appendix=True)]


@dataclass(frozen=True)
class CrossValidationDetails:
    """This is the interface through which `regions` reads a cross-validation's private parts."""

    results: CrossValidationResults

    @property
    def training(self) -> Training:
        return self.results._scoring.training

    @property
    def splits(self) -> Splits:
        return self.results._splits

    @property
    def facts(self) -> ModelFacts:
        return self.results._analysis.facts

    @property
    def direction(self) -> int:
        """This is +1 if the outcome rises with the prediction, -1 if it falls, and otherwise 0."""
        return self.results._analysis.direction

    @property
    def verdicts(self) -> Verdicts:
        """These are the results of the checks of the test's assumptions."""
        return self.results._verdicts

    @property
    def remarks_on_scoring(self) -> list[Finding]:
        return remarks_on_scoring(self.results._scoring)

    @property
    def training_notes(self) -> list[str]:
        return self.results._training_notes
