"""Cox's model of one cause's hazard. Its risks need the hazards of the other causes too."""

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
from predconf._outcomes.risk_sets import RiskSets, reached
from predconf._outcomes.words import Words


@dataclass(frozen=True, kw_only=True, eq=False)
class CauseSpecific(Competing):
    """For the hazard, a competing event ends a row's time at risk just as censoring does."""

    #: Of a batch of resamples: the outcome that they were drawn from, and their counts.
    drawn_from: tuple[CauseSpecific, Array] | None = None

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), drawn_from=None)

    def repeated(self, counts: Array) -> Self:
        return replace(super().repeated(counts), drawn_from=(self, counts))

    def until(self, horizon: float) -> Cox:
        """A risk is judged against the cumulative incidence, which Fine and Gray's model gives."""
        return FineGray(**self._fields_of(Competing)).until(horizon)

    @cached_property
    def _others(self) -> dict[Any, Cox]:
        """The competing causes that occur, by their labels."""
        events = {x: self.competing == place for place, x in enumerate(self.causes.competing, 1)}
        return {label: self._cox_model_of(rows) for label, rows in events.items() if rows.any()}

    @cached_property
    def _fitted(self) -> list[tuple[DesignBasis, list[Fit]]]:
        return []

    def _other_fits(self, space: DesignBasis) -> list[Fit]:
        """Each competing cause's model of these columns, with its own smoothing."""
        if self.drawn_from is not None:
            source, counts = self.drawn_from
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
        if self.drawn_from is not None:
            return self.drawn_from[0]._any_event
        return RiskSets(None, self.stop, ~self.censored, self.levels)

    def risk_by(self, fit: Fit, horizon: float, new: NewRows | None = None) -> Array:
        grid, steps, relative = self._any_event, [], []
        for model in (fit, *self._other_fits(fit.space)):
            outcome = self if model is fit else model.outcome
            assert isinstance(outcome, Cox)
            own, ratios = outcome.hazard_parts(model, new)
            died, on_grid = outcome.y > 0, np.zeros((*own.shape[:-1], grid.size))
            on_grid[..., grid.exits[died]] = own[..., outcome.risk_sets.exits[died]]
            steps.append(on_grid)
            relative.append(ratios)
        slots = np.flatnonzero(reached(grid.times, horizon) & np.isfinite(grid.times))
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
