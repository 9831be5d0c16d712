"""This module defines the types of the public arguments.

Other libraries' objects are described by what they can do. To a type checker, a class from a
library with no type hints stands for anything, and would let a misspelt option through.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, get_args

import numpy as np
import pandas as pd


class SupportsArray(Protocol):
    """This stands for a numpy array, or a pandas or polars column or frame."""

    def __array__(self) -> object: ...


class PandasArray(Protocol):
    """This stands for what a pandas column's ``values`` may be."""

    def to_numpy(self) -> object: ...


class SparseMatrix(Protocol):
    """This stands for a sparse matrix or array of scipy."""

    def tocsr(self) -> object: ...


class PolarsFrame(Protocol):
    """This stands for a polars data frame."""

    def get_column(self, name: str, /) -> object: ...


class StatsmodelsFamily(Protocol):
    """This stands for a family of statsmodels, such as ``sm.families.Poisson()``."""

    def deviance(self, endog: Any, mu: Any, /) -> object: ...


class Estimator(Protocol):
    """This stands for a scikit-learn estimator or pipeline."""

    def fit(self, X: Any, y: Any, /) -> object: ...


class Splitter(Protocol):
    """This stands for a scikit-learn splitter, such as ``KFold``."""

    def get_n_splits(self, *args: Any, **kwargs: Any) -> object: ...


# A dict of unlike columns is a dict of objects to a type checker.
Data: TypeAlias = pd.DataFrame | PolarsFrame | Mapping[str, object] | Mapping[Hashable, object]
Values: TypeAlias = SupportsArray | PandasArray | Sequence[object]
#: A column's name, or a value for each row.
Column: TypeAlias = str | Values
#: Several columns: their names, a table, or an array of rows by columns.
ManyColumns: TypeAlias = Data | Values | SparseMatrix | Mapping[int, object]
FeatureMatrix: TypeAlias = Values | SparseMatrix
Folds: TypeAlias = int | Column | Splitter | Iterable[tuple[Values, Values]]
Seed: TypeAlias = int | np.integer | np.random.Generator | np.random.SeedSequence

FamilyName: TypeAlias = Literal[
    "gaussian",
    "binomial",
    "quasibinomial",
    "poisson",
    "quasipoisson",
    "negbin",
    "gamma",
    "multinomial",
    "ordinal",
    "cox",
    "finegray",
    "clogit",
]
FamilySynonym: TypeAlias = Literal[
    "ols", "logit", "logistic", "mnlogit", "negativebinomial", "coxph", "Gamma"
]
FamilyChoice: TypeAlias = FamilyName | FamilySynonym | StatsmodelsFamily | type[StatsmodelsFamily]
LinkName: TypeAlias = Literal["identity", "log", "inverse", "sqrt", "logit", "probit", "cloglog"]
Missing: TypeAlias = Literal["drop", "raise"]
WeightType: TypeAlias = Literal["precision", "frequency", "sampling"]
Expect: TypeAlias = Literal["positive", "negative"]
Alternative: TypeAlias = Literal["two-sided", "greater", "less"]
TestKind: TypeAlias = Literal["t", "F", "lr", "wald", "score", "formula", "learned", "checked"]
ModelName: TypeAlias = Literal["full", "confounds", "prediction"]
PermutedStatistic: TypeAlias = Literal["studentized", "delta"]
PlotKind: TypeAlias = Literal[
    "partition",
    "confound",
    "quantiles",
    "calibration",
    "added_variable",
    "residuals",
    "scale",
    "qq",
    "observed",
    "distribution",
    "roc",
    "risk",
    "decision",
]
CovType: TypeAlias = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "CR0", "CR2"]
COV_TYPES = get_args(CovType)
#: What the chance of being censored may depend on: time alone, or the confounds too.
Censoring: TypeAlias = Literal["km", "confounds"]
