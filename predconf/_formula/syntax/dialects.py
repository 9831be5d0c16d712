"""This module words the advice for formulas that are written in another program's syntax."""

from __future__ import annotations

import re
from collections.abc import Container

from predconf._formula.syntax.nodes import Node, spell

_WITHIN_UNITS = "Compute a panel's lags, leads and differences in the data, within each unit."

_FACTOR_FUNCTIONS = ("i", "fe", "absorb", "catg", "categorical", "as_factor", "fct")
# These are functions that users of R's packages, Stata and Julia reach for.
INSTEAD_OF_FUNCTION = {
    **dict.fromkeys(_FACTOR_FUNCTIONS, "For a factor write C(x), and for its slopes C(x):z."),
    **dict.fromkeys(
        ("Hist", "Event", "Crisk"),
        "Write Surv(time, status), where the status 0 means censored. Among competing events, "
        "choose one with cause=.",
    ),
    "cluster": 'Remove it, and name its column in fit(groups="id").',
    "Error": 'Write (1 | id), or name the column in fit(groups="id").',
    "frailty": 'Write strata(id), or name the column in fit(groups="id").',
    "tt": "Split the follow-up into rows, and write Surv(start, stop, event).",
    "strat": "Write strata(site).",
    **dict.fromkeys(("pspline", "lo"), "For a penalised curve write s(x)."),
    **dict.fromkeys(("ti", "t2"), "For a surface write te(x, z)."),
    **dict.fromkeys(("pol", "polym"), "Write poly(x, 2), or poly(x, 2) * poly(z, 2)."),
    "lsp": "Write bs(x, knots=c(40, 60), degree=1).",
    "lag": "Write x.shift(1) for the row before.",
    **dict.fromkeys(("l", "f", "d"), _WITHIN_UNITS),
    "diff": "Write x.diff() for the change from the row before.",
    "cumsum": "Write x.cumsum().",
    "ave": 'Write x.groupby(site).transform("mean").',
    **dict.fromkeys(("if_else", "case_when"), "Write ifelse(condition, yes, no)."),
    **dict.fromkeys(("ntile", "cut2"), "Write cut(x, quantile(x, 0:4 / 4), include.lowest=TRUE)."),
    **dict.fromkeys(("paste", "paste0"), "To cross factors write interaction(a, b)."),
    **dict.fromkeys(
        ("reorder", "fct_relevel"), "Write relevel(x, 'a') or factor(x, levels=c(...))."
    ),
    "as.Date": "Convert dates to numbers in the data, such as days since the start.",
}


def instead_of_call(function: str, term: Node | None) -> str:
    """Say what to write for a function of `INSTEAD_OF_FUNCTION` that this term calls."""
    if term and term.function in _FACTOR_FUNCTIONS and len(term.arguments) == 1:
        return f"For a factor write C({term.arguments[0][1].text})."
    return INSTEAD_OF_FUNCTION[function]


def instead_of_name(name: str, columns: Container[str]) -> str:
    """Say what to write for Stata's i.firm or linearmodels' EntityEffects. Other names get ""."""
    if name in ("EntityEffects", "TimeEffects", "FixedEffects"):
        return "For fixed effects write the units or the times as a factor, as in C(firm)."
    prefix, _, column = name.partition(".")
    if column not in columns:
        return ""
    if re.fullmatch(r"i|i?b(\d+|n)", prefix):
        return f"For Stata's {name} write C({spell(column)})."
    if prefix == "c":
        return f"For Stata's {name} write {spell(column)}."
    return _WITHIN_UNITS if re.fullmatch(r"(?i)[lfds]+\d*", prefix) else ""


def instead_of_bar(node: Node) -> str:
    """Say how to write the fixed effects that fixest and lfe put after a bar."""
    while node.children[0].is_operator("|"):  # lfe's later parts are instruments and clusters
        node = node.children[0]
    terms, effects = node.children
    return f"For fixed effects write {terms.text} + {_as_factors(effects)}."


def _as_factors(effects: Node) -> str:
    last_first = []
    while effects.is_operator("+"):
        effects, last = effects.children
        last_first.append(last)
    factors = []
    for effect in [effects, *reversed(last_first)]:
        if effect.kind == "index":  # fixest's firm[x] gives each firm an intercept and a slope
            factor, *slopes = (child.text for child in effect.children)
            factors += [f"C({factor})", *(f"C({factor}):{slope}" for slope in slopes)]
        elif effect.is_operator("**", ":"):  # fixest's firm^year crosses the two
            names = (part.text for part in effect.walk() if part.kind in ("name", "quoted"))
            factors.append(f"interaction({', '.join(names)})")
        else:
            factors.append(f"C({effect.text})")
    return " + ".join(factors)
