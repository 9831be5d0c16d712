"""This module holds Cox's model of one cause's hazard, whose risks need the other causes' too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._fit.baseline import Baseline
from predconf._fit.irls import Fit
from predconf._fit.space import DesignBasis
from predconf._outcomes.base import NewRows
from predconf._outcomes.competing import Competing
from predconf._outcomes.cox import Cox
from predconf._outcomes.finegray import FineGray
from predconf._outcomes.incidence import cumulative_incidence
from predconf._outcomes.risk_sets import RiskSets, at_or_before
from predconf._outcomes.words import Words


@dataclass(frozen=True, kw_only=True, eq=False)
class CauseSpecific(Competing):
    """This outcome models one cause's hazard, for which a competing event acts as censoring."""

    #: For a batch of resamples, this holds the original outcome and the counts of its rows.
    resampled_from: tuple[CauseSpecific, Array] | None = None

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), resampled_from=None)

    def repeated(self, counts: Array) -> Self:
        return replace(super().repeated(counts), resampled_from=(self, counts))

    def until(self, horizon: float) -> Cox:
        """Return a Fine–Gray outcome, as a risk is judged against the cumulative incidence."""
        return FineGray(**self._fields_of(Competing)).until(horizon)

    @cached_property
    def _others(self) -> dict[Any, Cox]:
        """These are the outcomes of the competing causes that occur, by their labels."""
        events = {
            label: self.competing == place for place, label in enumerate(self.causes.competing, 1)
        }
        return {label: self._cox_model_of(rows) for label, rows in events.items() if rows.any()}

    @cached_property
    def _fitted(self) -> list[tuple[DesignBasis, list[Fit]]]:
        """This cache holds the competing causes' fits, for each set of columns."""
        return []

    def _other_fits(self, space: DesignBasis) -> list[Fit]:
        """Fit each competing cause to these columns, with its own smoothing."""
        if self.resampled_from is not None:
            source, counts = self.resampled_from
            return [fit.refit(counts) for fit in source._other_fits(space)]
        for known, fits in self._fitted:
            if known is space:
                return fits
        fits = [Baseline(space, other).fit for other in self._others.values()]
        for (label, other), fit in zip(self._others.items(), fits, strict=True):
            if not np.all(fit.converged):
                raise PredconfError(
                    f"A risk needs a model of each competing cause, and that of {label!r} did not "
                    f"converge with its {int(other.y.sum()):,} events. Merge it with another "
                    'competing cause, or use family="finegray".'
                )
        self._fitted.append((space, fits))
        return fits

    @cached_property
    def _any_event(self) -> RiskSets:
        """These are the risk sets at the times of events of any cause."""
        if self.resampled_from is not None:
            return self.resampled_from[0]._any_event
        return RiskSets(None, self.stop, ~self.censored, self.levels)

    def risk_by(self, fit: Fit, horizon: float, new: NewRows | None = None) -> Array:
        grid = self._any_event
        steps = []
        relative = []
        for model in (fit, *self._other_fits(fit.space)):
            outcome = self if model is fit else model.outcome
            assert isinstance(outcome, Cox)
            hazard_steps, ratios = outcome.hazard_parts(model, new)
            died = outcome.y > 0
            on_grid = np.zeros((*hazard_steps.shape[:-1], grid.size))
            on_grid[..., grid.exits[died]] = hazard_steps[..., outcome.risk_sets.exits[died]]
            steps.append(on_grid)
            relative.append(ratios)
        slots = np.flatnonzero(at_or_before(grid.times, horizon) & np.isfinite(grid.times))
        return cumulative_incidence(
            np.stack(np.broadcast_arrays(*steps), axis=-2)[..., slots],
            replace(grid.strata, codes=grid.strata.codes[slots]),
            np.stack(np.broadcast_arrays(*relative), axis=-2),
            self.levels.codes if new is None else new.levels,
        )

    def remarks(self, design: Design) -> list[Finding]:
        return [*super().remarks(design), found("cause_specific")]

    @property
    def words(self) -> Words:
        return replace(
            super().words,
            model="cause-specific Cox",
            target=f"hazard of cause {self.causes.event!r}",
            ratio="cause-specific hazard ratio",
        )
