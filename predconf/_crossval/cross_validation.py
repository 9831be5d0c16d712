"""Cross-validated predictions, judged beyond the confounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.arguments import Censoring, CovType, Expect
from predconf._core.calls import OF_FIT, Call
from predconf._core.findings import Finding, found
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
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.request import OF_MODEL
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import partition_bars
from predconf._present.tables import ReportTable
from predconf._present.text.sentences import say_all
from predconf._results.model import Model
from predconf._results.permutation import PermutationResults
from predconf._results.report import Contents, report_section
from predconf._results.results import Results
from predconf._results.summary import summarize
from predconf._storage import Deferred, Sealed

_MOST_MODELS = 10


def cross_validate(
    estimator: Any,
    X: Any,
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    cv: Any = 5,
    groups: Any = None,
    n_jobs: int | None = None,
    link: str | None = None,
    event: Any = None,
    cause: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    cov_type: CovType | None = None,
    strata: Any = None,
    expect: Expect = "positive",
    time: Any = None,
    train: Train = "raw",
) -> CrossValidationResults:
    """Cross-validate an estimator, and split what its out-of-fold predictions explain.

    Rows that lack the outcome or a confound are dropped before the split. The arguments of the
    model and of its fit are as in `glm` and `Model.fit`. For imputed data, `pool` one
    cross-validation of each imputation.

    :param estimator: a scikit-learn estimator or pipeline. It is cloned, never changed.
    :param X: the features, with a row for each row of `data`.
    :param formula: ``pred`` stands for the out-of-fold prediction: for a classifier, the
        event's probability or else its decision function, and for grades the expected grade.
    :param family: as in `glm`. For ``"cox"``, a regressor is trained on martingale residuals. Any
        other estimator gets scikit-survival's array of events and times, and must predict a risk.
    :param cv: a number of unshuffled folds (stratified for classes, and keeping `groups`
        whole), a column that gives each row's fold or site, a scikit-learn splitter, or a list of
        (train, test) row numbers.
    :param groups: a column name or array of dependent rows, such as families.
    :param time: for a time series, as in `Model.fit`. A number of folds then cuts it into
        unbroken stretches.
    :param train: ``"adjusted"`` takes what the confounds explain out of the features and, for a
        regressor, out of the outcome, within each training fold. That aims the estimator at what
        lies beyond them. The test is the same.
    :param weights: these and `offset` are for the formula's models. The estimator gets no
        ``sample_weight`` and no offset; with ``train="adjusted"``, a regressor's target has both.
    """
    options = {name: value for name, value in locals().items() if name in (*OF_MODEL, *OF_FIT)}
    splits = Splits.draw(Call("cross_validate").given(train=train), formula, data, cv, **options)
    learner = Learner(estimator, splits.select_rows(X), FoldScoring(splits, Training.read(train)))
    warn_if_frozen(estimator)
    return train_folds(learner, n_jobs)


def train_folds(learner: Learner, n_jobs: int | None) -> CrossValidationResults:
    estimators, predictions = learner.fit_folds(n_jobs)
    names = estimator_name(learner.estimator), describe_estimator(learner.estimator)
    training = Sealed((learner.estimator, learner.X, estimators))
    return CrossValidationResults(learner.scoring, predictions, training, names, n_jobs)


def remarks_on_folds(scoring: FoldScoring) -> list[Finding]:
    applies = {"fold_is_group": scoring.within_groups, "pooled_folds": scoring.pooled}
    return [found(code) for code in applies if applies[code]]


class CrossValidationResults(Results, kind="cross-validation"):
    """Made by `cross_validate`: stored out-of-fold predictions, with the means to train again."""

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
        self._scoring, self._splits, self._predictions = scoring, scoring.splits, predictions
        self._training, self._names, self._n_jobs = training, names, n_jobs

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

    def _predict_all_rows(self) -> Array | None:
        """By some of the first repeat's estimators, to show how much they differ."""
        if not self._scoring.can_measure_instability:
            return None
        count, learner = self._splits.rounds.count(0), self._learner
        folds = np.linspace(0, count - 1, min(count, _MOST_MODELS)).round().astype(int).tolist()
        values = np.vstack([learner.predict_all_rows(x, self.estimators[x]) for x in folds])
        # The user holds the estimators, and may have trained them again since.
        tests, stored = (self._splits.pairs[x][1] for x in folds), self._predictions[0, 0, 0]
        same = all(np.allclose(x[y], stored[y], 1e-4) for x, y in zip(values, tests, strict=True))
        return values if same and np.isfinite(values).all() else None

    @property
    def model(self) -> Model:
        """The formula, with the out-of-fold predictions of the first repeat as ``pred``."""
        options = {x: text for x, text in self._splits.call.options.items() if x in OF_MODEL}
        return Model(self._scoring.setups(self._predictions)[0][0], Call("glm", options))

    @property
    def _learner(self) -> Learner:
        estimator, X, _ = self._training.value
        return Learner(estimator, X, self._scoring)

    @property
    def estimators(self) -> list[Any]:
        """The fitted estimator of each fold."""
        return self._training.value[2]

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._splits.nobs

    @property
    def predictions(self) -> Any:
        """Each used row's out-of-fold prediction, averaged over any repeats."""
        values = np.ma.masked_invalid(self._predictions[0]).mean(axis=0).filled(np.nan)
        index = self._splits.setup.design.index
        if len(values) > 1:
            return pd.DataFrame(values.T, index, self._scoring.outcome.classes)
        return pd.Series(values[0], index, name="pred")

    @cached_property
    def _folds(self) -> pd.DataFrame:
        return self._scoring.fold_table(self._predictions)

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's own partition, which is overfitted; NaN where it cannot be scored."""
        return self._folds.copy()

    def permutation_test(
        self,
        n_resamples: int = 999,
        *,
        statistic: str = "studentized",
        blocks: Any = None,
        groups: Any = None,
        alternative: str | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Train again on shuffled rows of X, with outcome and confounds kept together.

        :param statistic: ``"studentized"``, or ``"delta"`` for the mean fold increment, which
            is not safe under unequal variances.
        :param blocks: shuffle only within these, such as sites.
        :param groups: rows that move as one. The default is the cross-validation's, unless
            `blocks` lie inside those or each fold is one group.
        :param alternative: a trained model should predict in the right direction, so the
            default is the expected side. A prediction of several columns has no direction.
        :param rng: fixes the shuffles. A random estimator needs its own ``random_state``.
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
        """The same as `folds`. For the result of all rows, use `headline`."""
        return self.folds

    def _numbers(self) -> dict[str, Any]:
        origin = {"estimator": self._names[1], "splitter": self._splits.splitter}
        return super()._numbers() | origin | {"folds": self._folds}

    def summary(self) -> Summary:
        """The finding with its tables, flags and notes. It runs `diagnose`."""
        summary = summarize(self, f"Cross-validated {self._names[0]}")
        notes = say_all(remarks_on_folds(self._scoring), self._analysis.facts)
        return replace(summary, notes=[*notes, *self._training_notes, *summary.notes])

    @property
    def _training_notes(self) -> list[str]:
        if self._scoring.training.adjusted:
            return [ADJUSTED_NOTE]
        backwards = self._analysis.direction < 0 < self._analysis.facts.expected_sign
        if backwards and self._analysis.facts.confounds and self.test().pvalue > 0.975:
            return [f"The prediction runs backwards. {BACKWARDS_ADVICE}"]
        return []

    def plot(
        self,
        kind: str = "partition",
        term: str | None = None,
        *,
        ax: Any = None,
        horizon: float | None = None,
        prevalence: float | None = None,
        censoring: Censoring = "km",
    ) -> Any:
        """As `Results.plot`. The kind ``"folds"`` shows each fold's own partition too."""
        if kind != "folds":
            return super().plot(
                kind, term, ax=ax, horizon=horizon, prevalence=prevalence, censoring=censoring
            )
        if term is not None or self._settings(prevalence, horizon, None, censoring).given:
            raise PredconfError('plot("folds") takes no argument but ax=.')
        frame = self._folds[list(PARTS)].dropna().iloc[:20].rename(index=lambda x: f"fold {x}")
        frame.loc["all rows"] = self.partition
        return partition_bars(frame, f"Share of {self._scoring.outcome.words.variation}", ax)

    @property
    def _origin(self) -> str:
        splits = self._splits
        origin = f"Predictions came from {self._names[1]}, cross-validated {splits.description}. "
        return origin + ADJUSTED_METHODS if self._scoring.training.adjusted else origin

    def _section(self, contents: Contents | None = None) -> Section:
        section = report_section(contents or Contents.of(self), self._origin)
        caption = (
            "The partition in each test fold, where the confounds are overfitted, and in all rows."
        )
        figure = Figure(caption, lambda ax: self.plot("folds", ax=ax))
        table = ReportTable("Test folds, each fitted by itself", self.folds, most_rows=30)
        return replace(section, figures=[*section.figures, figure], tables=[*section.tables, table])
