"""This module gathers the numbers that `to_dict` and ``--json`` give. Released keys must stay."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from predconf._core.conclusion import Conclusion
from predconf._results.concluding import Concluding
from predconf._results.summary import concluded_effect

_MOST_COEFFICIENTS = 1_000
_AS_TYPED = ("partition", "explained", "partial_corr", "partial_r2", "effect")
_OF_PERMUTATION = ("statistic", "pvalue", "pvalue_interval", "n_resamples")


def numbers_of(results: Concluding) -> dict[str, Any]:
    confound_model = results._analysis.first.confound_model
    facts = results._facts
    classes = confound_model.outcome.classes
    answer = results._answer
    learned = "_learned" in vars(results)
    return {
        "formula": facts.formula,
        "family": confound_model.family.name,
        "link": confound_model.family.link,
        "prediction": facts.prediction,
        "event": classes[1] if classes and confound_model.outcome.has("event=") else None,
        "cause": confound_model.family.cause,
        "nobs": results.nobs,
        "dropped": facts.nrows - facts.nobs,
        "partition": results._concluded_partition,
        "adjusted_partition": results.adjusted_partition,
        "explained": _explained(results),
        "partial_corr": answer.partial_corr,
        "partial_r2": answer.partial_r2,
        "performance": results.performance,
        "effect": concluded_effect(results),
        "coefficients": results.coefficients if len(results.params) <= _MOST_COEFFICIENTS else None,
        "conclusion": {
            field.name: getattr(results.conclusion, field.name) for field in fields(Conclusion)
        },
        "increment": answer.increment,
        "low": answer.low,
        "high": answer.high,
        "pvalue": answer.test.pvalue,
        "status": answer.status,
        "test": answer.test,
        "checked": answer.test,
        "formula_test": answer.formula_test,
        **{f"formula_{name}": getattr(results, name) for name in _AS_TYPED},
        "learned": results.test("learned") if learned else None,
        "terms": results.terms.rename_axis("term").reset_index().to_dict("records"),
        **_resampled(results._follow_ups),
    }


def _explained(results: Concluding) -> dict[str, float]:
    """Return what each of the three models explains, by the conclusion's partition."""
    added, shared, confounds, unexplained = results._answer.partition
    return {"prediction": added + shared, "confounds": confounds + shared, "full": 1 - unexplained}


def _resampled(latest: dict[str, Any]) -> dict[str, Any]:
    """Return the latest follow-ups that were run on the result, and their seed if they share
    one.
    """
    test, parts, measures = map(latest.get, ("permutation", "bootstrap", "metrics"))
    grouped, quantiles = map(latest.get, ("metrics by", "quantiles"))
    seeds = {result.seed for result in (test, parts, measures, grouped) if result is not None} - {
        None
    }
    return {
        "permutation": test and {name: getattr(test, name) for name in _OF_PERMUTATION},
        "bootstrap": parts and parts.table,
        "metrics": measures and measures.table,
        "metrics_by": grouped and grouped.table,
        "quantiles": quantiles and quantiles.table,
        **{
            name: latest[name].to_dict() if name in latest else None
            for name in ("calibration", "meta")
        },
        "seed": seeds.pop() if len(seeds) == 1 else None,
    }
