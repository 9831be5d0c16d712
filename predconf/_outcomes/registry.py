"""This module lists the names of the families, and the class behind each."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from predconf._base import PredconfError, check_choice
from predconf._design.design import Design
from predconf._outcomes.base import Family, Outcome
from predconf._outcomes.binomial import Binomial, QuasiBinomial
from predconf._outcomes.cause_specific import CauseSpecific
from predconf._outcomes.conditional import Conditional
from predconf._outcomes.counts import NegativeBinomial, Poisson, QuasiPoisson
from predconf._outcomes.cox import Cox
from predconf._outcomes.finegray import FineGray
from predconf._outcomes.glm import Gamma, Gaussian
from predconf._outcomes.multinomial import Multinomial
from predconf._outcomes.ordinal import Ordinal

KINDS: dict[str, type[Outcome]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "quasibinomial": QuasiBinomial,
    "poisson": Poisson,
    "quasipoisson": QuasiPoisson,
    "negbin": NegativeBinomial,
    "gamma": Gamma,
    "multinomial": Multinomial,
    "ordinal": Ordinal,
    "cox": Cox,
    "finegray": FineGray,
    "clogit": Conditional,
}
_SYNONYMS = {
    "ols": "gaussian",
    "logit": "binomial",
    "logistic": "binomial",
    "mnlogit": "multinomial",
    "negativebinomial": "negbin",
    "coxph": "cox",
}


def choose_family(
    family: Any = "gaussian", link: str | None = None, event: Any = None, cause: Any = None
) -> Family:
    """Make a family from a name, or from a statsmodels family object or class."""
    alpha = None
    if not isinstance(family, str | type):
        if link is None and hasattr(family, "link"):
            link = type(family.link).__name__.lower().replace("inversepower", "inverse")
        # In statsmodels the object's alpha is fixed, so it is here too.
        family, alpha = type(family), getattr(family, "alpha", None)
    name = getattr(family, "__name__", family).lower().replace("-", "").replace("_", "")
    name = _SYNONYMS.get(name, name)
    check_choice("family", name, KINDS)
    link = KINDS[name].links[0] if link is None else link
    check_choice(f"The link of the {name} family", link, KINDS[name].links)
    if alpha is not None and not alpha > 0:
        raise PredconfError(f"The family's alpha must be positive; got {alpha!r}.")
    chosen = Family(name, link, event, cause=cause)
    return chosen if alpha is None else replace(chosen, theta=1 / float(alpha))


def read_outcome(design: Design, family: Family) -> Outcome:
    """Read a design's outcome under this family, and refuse the options that it lacks."""
    kind = KINDS[family.name]
    if kind is Cox and family.cause is not None:
        kind = CauseSpecific
    outcome = kind.read(design, family)
    given = {"offset": design.offset, "strata()": design.strata, "event=": family.event}
    given["cause="] = family.cause
    for feature in (name for name, value in given.items() if value is not None):
        outcome.require(feature)
    return outcome
