"""How much do a model's predictions explain beyond the confounds?"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from predconf import _base
from predconf._base import PredconfError, PredconfWarning
from predconf._crossval.cross_validation import cross_validate
from predconf._questions.comparison import compare
from predconf._questions.sensitivity import sensitivity
from predconf._results.fixed import Results
from predconf._results.models import Model, glm, logit, mnlogit, ols
from predconf._screening.screen import screen

if TYPE_CHECKING:
    from predconf import datasets, regions, simulate

__version__ = _base.VERSION
__all__ = [
    "Model",
    "PredconfError",
    "PredconfWarning",
    "Results",
    "compare",
    "cross_validate",
    "datasets",
    "glm",
    "logit",
    "mnlogit",
    "ols",
    "regions",
    "screen",
    "sensitivity",
    "simulate",
]


def __getattr__(name: str) -> Any:
    # These load on first use, which keeps scikit-learn out of `import predconf`.
    if name in ("datasets", "regions", "simulate"):
        return _import_module(f"predconf.{name}")
    raise AttributeError(f"module 'predconf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
