"""The report of one prediction. Every number comes from the results."""

from __future__ import annotations

from typing import Any

from predconf._present.document import Section
from predconf._present.figures.catalogue import report_figures
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, sentences, shape
from predconf._present.text.lead import lead_table
from predconf._results.bootstrap import bootstrap_partition
from predconf._results.metrics import measure_models
from predconf._results.quantities import Quantities
from predconf._results.summary import coefficient_table, effect_name

_COVARIANCES = {
    "nonrobust": "",
    "cluster-robust (CR2)": " Its covariance was CR2, with Satterthwaite degrees of freedom.",
    "two-way cluster-robust (CR2)": (
        " Its covariance was the sum of each grouping's CR2 covariance, less that of their cells, "
        "with the smaller of their Satterthwaite degrees of freedom."
    ),
    "block-jackknife": (
        " Its covariance was the jackknife of blocks of time, whose length was chosen from the "
        "persistence of the series, with Satterthwaite degrees of freedom."
    ),
}
# A report computes its own intervals where that takes a few seconds at most.
_MOST_CELLS_FOR_INTERVALS = 100_000
_REPORT_DRAWS, _REPORT_SEED = 999, 0


def _intervals(results: Quantities) -> tuple[Any, Any, bool]:
    """The user's latest bootstrap and measures, or the report's own, and whether it drew any."""
    analysis, known = results._analysis, results._follow_ups
    first = analysis.first
    cells = analysis.facts.repeats * first.full.space.nobs * (first.full.space.width + 4)
    units = first.resampler.independent_units
    enough = min(units, 2 * first.outcome.informative_events(first.setup.null)) >= 20
    count = _REPORT_DRAWS if cells <= _MOST_CELLS_FOR_INTERVALS and enough else 0
    parts, measures = known.get("bootstrap"), known.get("metrics")
    if parts is None and count:
        parts = bootstrap_partition(analysis, count, 0.95, None, _REPORT_SEED, None)
    if measures is None:
        measures = measure_models(
            analysis, count, _REPORT_SEED, None, prevalence=None, horizon=None, threshold=None
        )
    return parts, measures, bool(count) and not {"bootstrap", "metrics"} <= set(known)


def report_section(results: Quantities, origin: str = "") -> Section:
    """`origin` says where the predictions came from."""
    analysis, verdicts, standing = results._analysis, results._verdicts, results._standing
    facts, test, label = analysis.facts, analysis.test(), analysis.first.covariance.label
    parts, measures, drawn = _intervals(results)
    flagged = phrases.listing([name for name, verdict in verdicts.items() if verdict.flagged])
    covariance = (
        "" if facts.folds is not None else _COVARIANCES.get(label, f" Its covariance was {label}.")
    )
    methods = (
        f"{origin}{phrases.model_methods(facts)} {phrases.test_methods(test, facts)}{covariance} "
        f"Checks of its assumptions flagged {flagged or 'nothing'}.{shape.methods(standing)}"
    )
    if drawn:
        methods += f" {(measures if 'bootstrap' in results._follow_ups else parts).methods}"
    permutation: Any = results._follow_ups.get("permutation")
    tests = {test.method: phrases.state_test(test)}
    if learned := standing.learned:
        tests[learned.method] = phrases.state_test(learned)
        tests[f"remaining Δ{facts.symbol}, with the shape learned"] = f"{learned.increment:.4f}"
    if permutation:
        tests[f"permutation test ({permutation.n_resamples:,} draws)"] = phrases.state_p(
            permutation
        )
    effect = (effect_name(analysis), results.effect)
    intervals = (parts.table, parts.level) if parts else None
    lead = lead_table(facts, results.partition, intervals, effect, measures.table, tests)
    checks = ReportTable("Checks", sentences.explained_checks(verdicts, facts))
    figures = report_figures(analysis, measures.settings.get("horizon"))
    tables = [checks] if len(checks.frame) else []
    if analysis.imputations > 1:
        tables.append(coefficient_table(results))
    return Section(
        results.summary(), methods, figures, tables, _REPORT_SEED if drawn else None, lead
    )
