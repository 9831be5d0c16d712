"""How much do a model's predictions explain beyond the confounds?"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from predconf import _interrupt  # noqa: F401

# isort: split
from predconf import _base
from predconf._analyses.power import power
from predconf._base import PredconfError, PredconfWarning
from predconf._core.conclusion import Conclusion
from predconf._core.hypothesis import HypothesisTest
from predconf._crossval.cross_validation import CrossValidationResults, cross_validate
from predconf._crossval.scorer import Scorer, scorer
from predconf._present.document import Summary
from predconf._results import pooled_tables as _pooled_tables  # noqa: F401 (stored files name it)
from predconf._results import refitted as _refitted  # noqa: F401 (stored files name it)
from predconf._results import spellings as _spellings
from predconf._results.attribution import AttributionResults
from predconf._results.bias import BiasResults
from predconf._results.by_group import GroupResults
from predconf._results.calibration import CalibrationResults
from predconf._results.compare import compare
from predconf._results.compared_groups import ComparedGroupResults
from predconf._results.comparison import ComparisonResults
from predconf._results.constructors import (
    clogit,
    coxph,
    finegray,
    glm,
    logit,
    mnlogit,
    ols,
    ordinal,
)
from predconf._results.expected_values import ExpectedOutcomes, MarginalEffects
from predconf._results.measurement_error import MeasurementErrorResults
from predconf._results.meta import MetaResults
from predconf._results.model import Model
from predconf._results.permutation import PermutationResults
from predconf._results.pooling import PooledResults, pool
from predconf._results.results import Results
from predconf._results.robustness import RobustnessResults
from predconf._results.sensitivity import SensitivityResults, sensitivity
from predconf._screening.results import ScreenResults
from predconf._screening.screen import screen

if TYPE_CHECKING:
    from predconf import datasets, regions, simulate

__version__ = _base.VERSION
__all__ = [
    "AttributionResults",
    "BiasResults",
    "CalibrationResults",
    "ComparedGroupResults",
    "ComparisonResults",
    "Conclusion",
    "CrossValidationResults",
    "ExpectedOutcomes",
    "GroupResults",
    "HypothesisTest",
    "MarginalEffects",
    "MeasurementErrorResults",
    "MetaResults",
    "Model",
    "PermutationResults",
    "PooledResults",
    "PredconfError",
    "PredconfWarning",
    "Results",
    "RobustnessResults",
    "Scorer",
    "ScreenResults",
    "SensitivityResults",
    "Summary",
    "clogit",
    "compare",
    "coxph",
    "cross_validate",
    "datasets",
    "finegray",
    "glm",
    "logit",
    "mnlogit",
    "ols",
    "ordinal",
    "pool",
    "power",
    "regions",
    "scorer",
    "screen",
    "sensitivity",
    "simulate",
]


def __getattr__(name: str) -> Any:
    # These load on first use, which keeps scikit-learn out of `import predconf`.
    if name in ("datasets", "regions", "simulate"):
        return _import_module(f"predconf.{name}")
    _spellings.refuse_member_of_results("predconf", name, Results)
    raise AttributeError(f"module 'predconf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
