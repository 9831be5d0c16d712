"""The shared part, split over the confound terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.facts import ModelFacts
from predconf._core.parallel import check_resamples, resolve_seed, run, stream
from predconf._formula.syntax.formula import Term
from predconf._inference import shapley
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.presentable import Presentable

_MOST_EXACT = 12


def _shared_with(context: tuple[Evaluation, list[Term]], coalition: int) -> float:
    evaluation, terms = context
    setup, (null, _, alone, _) = evaluation.setup, evaluation.deviances
    chosen = [term for place, term in enumerate(terms) if coalition >> place & 1]
    if len(chosen) in (0, len(terms)):
        return float(evaluation.parts[1]) if chosen else 0.0
    baseline = setup.fit_terms(chosen)
    nested = Nested(baseline, setup.block(setup.design.prediction_terms, chosen))
    setup.check_converged(nested.full, "reduced")
    added = setup.outcome.increment(np.asarray(nested.drop), baseline.fit.deviance, null)
    return float(1 - setup.outcome.share_left(alone, null) - added)


def _split(evaluation: Evaluation, orders: Array | None) -> pd.DataFrame:
    """Over all orders of the terms, or over those that were sampled."""
    design = evaluation.design
    # Sorted, so that the sampled orders do not depend on the formula's.
    terms = sorted(design.confound_terms, key=design.formula.label)
    if orders is None:
        coalitions = list(range(2 ** len(terms)))
    else:
        each = (shapley.coalitions_along(order) for order in orders.reshape(-1, len(terms)))
        coalitions = list(dict.fromkeys(x for along in each for x in along))
    worth = list(run(_shared_with, (evaluation, terms), coalitions, None, "Sets of terms", True))
    if orders is None:
        values, errors = shapley.exact(np.array(worth)), np.zeros(len(terms))
    else:
        values, errors = shapley.sampled(orders, dict(zip(coalitions, worth, strict=True)))
    frame = pd.DataFrame({"shared": values, "mc_error": errors}, map(design.formula.label, terms))
    return frame.loc[list(map(design.formula.label, design.confound_terms))]


def attribute(analysis: Analysis, n_resamples: int, rng: Any) -> AttributionResults:
    count, seed = check_resamples(n_resamples, 4), resolve_seed(rng)
    if not (terms := len(analysis.first.design.confound_terms)):
        raise PredconfError("The formula has no confounds, so there is no shared part to split.")
    if terms <= _MOST_EXACT:
        return AttributionResults(analysis.mean(lambda x: _split(x, None)), analysis.facts, 0, None)
    orders = shapley.sample_orders(terms, count, stream(seed, 0))
    frame = analysis.mean(lambda x: _split(x, orders))
    return AttributionResults(frame, analysis.facts, 2 * len(orders), seed)


@dataclass(frozen=True, repr=False, eq=False)
class AttributionResults(Presentable, kind="attribution"):
    """Made by `Results.attribute`."""

    _frame: pd.DataFrame
    _facts: ModelFacts
    _orders: int
    seed: int | None

    def to_frame(self) -> pd.DataFrame:
        """Each term's part of ``shared``, and its Monte Carlo error (0 where it is exact)."""
        return self._frame.copy()

    @property
    def _ranked(self) -> pd.DataFrame:
        return self._frame.sort_values("shared", ascending=False, key=abs)

    def summary(self) -> Summary:
        ranked = self._ranked if self._orders else self._ranked[["shared"]]
        finding = (
            f"The prediction shares {phrases.percent(ranked['shared'].sum())} of the "
            f"{self._facts.variation} with the confounds. The largest part, "
            f"{100 * ranked['shared'].iloc[0]:.2f} percentage points, is due to {ranked.index[0]}."
        )
        note = (
            "Each value is how much the term lowers the increment, averaged over the orders in "
            "which terms can be added. Correlated terms split the credit; a negative value raises "
            "the increment. This describes overlap, not cause."
        )
        return Summary(
            f"Attribution: {self._facts.formula}",
            finding,
            [ReportTable("Shared part by term", ranked)],
            notes=[note],
        )

    def plot(self, *, ax: Any = None) -> Any:
        return ranked_bars(self._ranked["shared"], f"Shared {self._facts.symbol}", ax)

    def _section(self) -> Section:
        orders = f"{self._orders:,} sampled" if self._orders else "all"
        methods = (
            f"{phrases.model_methods(self._facts)} The shared part was split over the confound "
            f"terms by Shapley values, from {orders} orders of the terms."
        )
        figure = Figure("Each term's part of what is shared.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure], seed=self.seed)
