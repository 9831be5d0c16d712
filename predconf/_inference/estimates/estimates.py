"""This module holds estimates with their errors, and makes every Wald interval and p-value."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._inference.dependence.covariance import Covariance
from predconf._inference.estimates.pvalues import t_critical, t_pvalue


class Scale(NamedTuple):
    """A scale is a transform under which an estimate is near normal, and so is combined."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


# The ends of a bounded scale are moved in by this much, so that they stay finite.
_INSET = 1e-6
PLAIN = Scale(np.positive, np.positive)
LOGIT = Scale(
    lambda x: special.logit(_INSET + x * (1 - 2 * _INSET)),
    lambda x: (special.expit(x) - _INSET) / (1 - 2 * _INSET),
)
FISHER = Scale(lambda x: np.arctanh(x * (1 - _INSET)), lambda x: np.tanh(x) / (1 - _INSET))
ROOT = Scale(lambda x: np.sqrt(np.maximum(x, 0)), lambda x: np.maximum(x, 0) ** 2)


_INTERVAL = re.compile(r"[\[(][-+\d.eIinf]+, ?[-+\d.eIinf]+[\])]")


def without_cut_points(names: Any) -> list[str]:
    """Blank the intervals in labels, so that the quartiles of two imputations match in order."""
    return [_INTERVAL.sub("()", str(name)) for name in names]


@dataclass(frozen=True)
class Estimates:
    """Estimates are values, each with a standard error and that error's degrees of freedom."""

    values: Array
    errors: Array
    df: Array
    #: Labels, by which the estimates of several fits are matched. Without them, positions match.
    names: Any = None
    #: After Rubin's rules, the fraction of the information about each value that is missing.
    missing_information: Array | None = None

    @classmethod
    def of_contrasts(cls, covariance: Covariance, contrasts: Array) -> Estimates:
        """Estimate linear combinations of a fit's coefficients."""
        errors = np.sqrt(covariance.variances(contrasts))
        return cls(contrasts @ covariance.fit.coef, errors, covariance.each_df(contrasts))

    @classmethod
    def unknown(cls, count: int = 1) -> Estimates:
        """Return estimates that are all NaN."""
        return cls(*np.full((3, count), np.nan))

    @classmethod
    def joined(cls, parts: Sequence[Estimates], names: Any = None) -> Estimates:
        """Put several sets of estimates end to end."""
        values, errors, df = np.hstack([part.as_array() for part in parts])
        return cls(values, errors, df, names)

    def as_array(self) -> Array:
        return np.array([self.values, self.errors, self.df])

    def matched(self, names: Any) -> Estimates:
        """Put the estimates in the order of these names, with NaN for those that are lacking."""
        if names is None or list(names) == list(self.names):
            return self
        if without_cut_points(names) == without_cut_points(self.names):
            return replace(self, names=names)
        places = {name: place for place, name in enumerate(self.names)}
        padded = np.hstack([self.as_array(), self.unknown().as_array()])
        values, errors, df = padded[:, [places.get(name, -1) for name in names]]
        return Estimates(values, errors, df, names)

    @property
    def statistics(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.values / self.errors

    def pvalues(self, alternative: str = "two-sided") -> Array:
        return t_pvalue(self.statistics, self.df, alternative)

    def limits(self, level: float = 0.95) -> Array:
        """Return (values, 3): each estimate, and the two ends of its confidence interval."""
        margins = np.where(self.errors == 0, 0, self.errors * t_critical(self.df, level))
        return np.column_stack([self.values, self.values - margins, self.values + margins])


LIMITS = ["estimate", "low", "high"]
