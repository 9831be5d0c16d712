"""This module handles ``training=``, by training models of the confounds alone on those rows.

A model that was trained on many rows knows functions of the confounds that fewer test rows cannot
reveal. So learners of different kinds are trained on the same rows, with only the confounds as
features, and their predictions join the corrected model. Their target is the null model's score
residuals, which every kind of outcome has.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, quoted
from predconf._core.parallel import progress
from predconf._design.design import Design
from predconf._design.learned_columns import TRAINED
from predconf._design.rows import some_rows
from predconf._design.table import Table
from predconf._design.variants import confound_names
from predconf._formula.rlang.cleaning import as_numbers, clean
from predconf._formula.rlang.levels import level_text
from predconf._model.confound_model import ConfoundModel

_FEWEST_ROWS = 20
_MOST_DUMMIES = 30  # a factor with more levels is coded by the mean score of each
_TREES = 50
_MOST_ROWS_IN_A_TREE = 20_000
_LANDMARKS = 300
_MOST_CLASSES = 5
_CHUNK = 20_000
_SEED = 0


def with_training(
    confound_model: ConfoundModel, rows: Any, weights: Any, offset: Any
) -> ConfoundModel:
    """Return the model with the learners' predictions. It keeps none of the training rows.

    `weights` and `offset` are the model's own arguments, which are used if they name a column.
    """
    design = confound_model.design
    names = confound_names(design)
    if not names:
        raise PredconfError("training= teaches the confounds, and this formula has none.")
    try:
        table = Table(rows)
        trained = _null_model(confound_model, table, weights, offset)
        columns = [_on_both(design, trained.design, name) for name in names]
    except PredconfError as error:
        raise PredconfError(f"In training=: {error}") from None
    _refuse_test_rows(design, trained.design, columns)
    scores, sizes = _scores(trained)
    features = np.column_stack([_features(column, scores, sizes) for column in columns])
    train, test = features[: len(scores)], features[len(scores) :]
    # Neither the order of the rows nor that of the terms may change what is learned.
    by_column = np.argsort(np.round(np.abs(train.T @ scores).sum(axis=1) / len(train), 9))
    train, test = train[:, by_column], test[:, by_column]
    order = np.lexsort([*train.T.astype(np.float32), *scores.T.astype(np.float32)])
    order = order[np.random.default_rng(_SEED).permutation(len(order))]
    learned = _predictions(train[order], scores[order], sizes[order], test)
    predictions = {
        f"{TRAINED}_{name}" + f"_{place + 1}" * (values.shape[1] > 1): column
        for name, values in progress(learned, "Training", 4)
        for place, column in enumerate(values.T)
    }
    return confound_model.with_prediction_of(design.with_trained(predictions, len(scores)))


def _null_model(
    confound_model: ConfoundModel, table: Table, weights: Any, offset: Any
) -> ConfoundModel:
    """Read the training rows' outcome, with any offsets and matched sets."""
    design = confound_model.design
    terms = (*design.prediction_terms, *design.confound_terms)
    others = [
        ":".join(term)
        for term in design.formula.terms
        if term not in terms and all(name in table for name in design.variables_of(term))
    ]
    name = design.prediction[0]
    trained = Design(
        " + ".join([f"{design.formula.outcome} ~ `{name}`", *others]),
        table,
        prediction=name,
        supplied={name: np.arange(table.nrows, dtype=float)},
        context=design.context,
        weights=weights if isinstance(weights, str) and weights in table else None,
        offset=offset if isinstance(offset, str) and offset in table else None,
    )
    if trained.nobs < _FEWEST_ROWS:
        raise PredconfError(f"only {trained.nobs} rows have an outcome, too few to learn from.")
    return ConfoundModel(trained, replace(confound_model.family, event=None))


def _scores(trained: ConfoundModel) -> tuple[Array, Array]:
    """Return standardised (rows, k) scores of the null model, and each row's weight."""
    outcome = trained.outcome
    nobs = trained.design.nobs
    weights = outcome.observation_weights
    weights = np.ones(nobs) if weights is None else weights
    scores = trained.null.score.reshape(nobs, -1) / weights[:, None]
    if scores.shape[1] > 1:  # the classes' scores sum to zero, and the largest classes matter most
        largest = np.argsort(-scores.std(axis=0), kind="stable")
        scores = scores[:, largest[: min(scores.shape[1] - 1, _MOST_CLASSES)]]
    return scores / scores.std(axis=0), weights / weights.mean()


def _on_both(design: Design, trained: Design, name: str) -> pd.Series:
    """Return a confound on the training rows and then on the test rows, as numbers or as text."""
    tested = design.variables[name]
    given = trained.table.column(name)
    if tested.dtype.kind in "fb":
        values = as_numbers(given, name)[trained.used]
        if np.isinf(values).any():
            raise PredconfError(f"{name!r} has infinite values. Mark them as missing.")
        return pd.Series(np.concatenate([values, tested.to_numpy(float)]))
    sides = [
        side.astype("category").map(level_text, na_action="ignore").astype(object)
        for side in (clean(given, name, as_labels=True)[trained.used], tested)
    ]
    return pd.concat(sides, ignore_index=True)


def _refuse_test_rows(design: Design, trained: Design, confounds: list[pd.Series]) -> None:
    """Refuse training rows that hold test rows, whose outcomes the learners would then know.

    Rows of few values repeat by chance. Equal rows are refused where they have equal labels too, or
    are split between the two tables, far more often than chance would have it.
    """
    from scipy.stats import binom  # which is slow to import

    names = design.variables_of((design.formula.outcome,))
    columns = [*(_on_both(design, trained, name) for name in names), *confounds]
    rounded = [
        column.astype(np.float32) if column.dtype.kind == "f" else column for column in columns
    ]
    frame = pd.concat(rounded, axis=1)
    kinds = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
    of_training, of_test = kinds[: trained.nobs], kinds[trained.nobs :]
    in_training = np.bincount(of_training, minlength=kinds.max() + 1)
    in_test = np.bincount(of_test, minlength=kinds.max() + 1)
    if not (repeated := in_training[of_test] > 0).any():
        return
    labelled = design.index.is_unique and trained.index.is_unique
    places = trained.index.get_indexer(design.index) if labelled else np.full(design.nobs, -1)
    same = np.count_nonzero((places >= 0) & (of_training[places] == of_test))
    coincidence = in_training @ in_test / (trained.nobs * design.nobs)
    by_label = binom.sf(same - 1, np.count_nonzero(places >= 0), coincidence)
    # If both tables are samples of one population, identical rows fall in either by chance.
    share = design.nobs / (design.nobs + trained.nobs)
    totals = in_training + in_test
    pairs = np.count_nonzero(totals == 2)
    split = np.count_nonzero((totals == 2) & (in_test == 1))
    by_split = binom.sf(split - 1, pairs, 2 * share * (1 - share))
    # Imputations and frequency weights repeat the test rows, so each distinct row counts once here.
    # A new row equals a training row about as often as the training rows equal each other.
    firsts = np.unique(kinds, return_index=True)[1]
    continuous = sum(column.iloc[firsts].nunique() > len(firsts) / 2 for column in columns) >= 2
    twins = in_training[in_training > 1].sum()
    shared = np.count_nonzero(in_training * in_test)
    by_twins = binom.sf(shared - 1, np.count_nonzero(in_test), min(3 * twins / trained.nobs, 1))
    if min(by_label, by_split, by_twins if continuous else 1) < 1e-6:
        raise PredconfError(
            f"training= holds test rows: it has the same {quoted(names)} and confounds as "
            f"{some_rows(repeated, design.index)} of the data. Give only the rows that trained the "
            "model. For out-of-fold predictions, use fit(folds=...) instead."
        )


def _features(column: pd.Series, scores: Array, weights: Array) -> Array:
    """Code one confound as (rows, k) standardised numbers. The training rows come first."""
    count = len(scores)
    if column.dtype.kind == "f":
        missing = column.isna().to_numpy()
        values = column.fillna(column.median()).to_numpy()
        coded = np.column_stack([values, missing]) if missing.any() else values[:, None]
    else:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        levels = np.unique(codes[:count])
        if len(levels) <= _MOST_DUMMIES:
            coded = 1.0 * (codes[:, None] == levels)
        else:  # a level that only the test rows have gets the mean, which is 0
            sums = np.bincount(codes[:count], scores[:, 0] * weights, codes.max() + 1)
            coded = (sums / (np.bincount(codes[:count], weights, len(sums)) + 5))[codes, None]
    spread = coded[:count].std(axis=0)
    return (coded - coded[:count].mean(axis=0)) / np.where(spread > 0, spread, np.inf)


def _predictions(
    train: Array, scores: Array, weights: Array, test: Array
) -> Iterator[tuple[str, Array]]:
    """Yield each learner's name with its (test rows, k) predictions."""
    from sklearn import ensemble
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeCV

    shape = (len(test), scores.shape[1])
    targets = scores.squeeze(1) if scores.shape[1] == 1 else scores
    # Rounding error differs with the units, and could decide between two splits.
    train, test, targets = (np.round(frame * 2**16) / 2**16 for frame in (train, test, targets))
    large = len(train) > _MOST_ROWS_IN_A_TREE
    sizes: dict[str, Any] = {"max_samples": _MOST_ROWS_IN_A_TREE if large else None}
    forests = {
        "extra_trees": ensemble.ExtraTreesRegressor(
            _TREES, min_samples_leaf=2, max_features=0.5, bootstrap=large, **sizes
        ),
        "forest": ensemble.RandomForestRegressor(
            _TREES, min_samples_leaf=5, max_features=0.7, **sizes
        ),
    }
    for name, forest in forests.items():
        forest.set_params(random_state=_SEED).fit(train, targets, weights)
        yield name, forest.predict(test).reshape(shape)

    boosting = ensemble.HistGradientBoostingRegressor(
        max_iter=80, max_leaf_nodes=20, early_stopping=False, random_state=_SEED
    )
    # With weights, scikit-learn takes twenty times as long to find its bins.
    given = weights if np.ptp(weights) else None
    columns = targets.reshape(len(train), -1).T
    yield (
        "boosting",
        np.transpose([boosting.fit(train, column, given).predict(test) for column in columns]),
    )

    rows = slice(_MOST_ROWS_IN_A_TREE)
    kernel = Nystroem(n_components=min(_LANDMARKS, len(train)), random_state=_SEED)
    ridge = RidgeCV((0.03, 0.3, 3, 30))
    ridge.fit(kernel.fit_transform(train[rows]), targets[rows], weights[rows])
    parts = np.array_split(test, -(-len(test) // _CHUNK))
    yield (
        "kernel",
        np.concatenate([ridge.predict(kernel.transform(part)) for part in parts]).reshape(shape),
    )
