"""These tables list the functions and constants that a formula may use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from predconf._base import PredconfError
from predconf._formula.rlang import factors, numeric, operators
from predconf._formula.rlang.values import Numeric, Offset, as_vector
from predconf._formula.rlang.vectors import as_text, items_of, keep_integer, numbers, typed_like
from predconf._formula.terms import contrasts, smooths, splines, survival

Functions = dict[str, Callable[..., Any]]

_SAME_IN_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign sin cos tan sinh cosh tanh floor trunc"
_SAME_IN_NUMPY += " asin acos atan asinh acosh atanh"

# These work row by row. Where one gives NaN for a number, as log(-1) does, that is an error.
MATHEMATICAL: Functions = {
    **{name: numeric.elementwise(getattr(np, name)) for name in _SAME_IN_NUMPY.split()},
    "abs": lambda x: keep_integer(typed_like(np.abs(numbers(x)), [x]), [x]),
    "ceiling": numeric.elementwise(np.ceil),
    "logit": lambda p: typed_like(special.logit(numbers(p)), [p]),
    "log": numeric.log,
    "round": numeric.round_,
    "qnorm": numeric.qnorm,
    "pnorm": numeric.pnorm,
    "qlogis": numeric.qlogis,
    "plogis": numeric.plogis,
}

# These summarise a column by a constant, which new rows reuse.
SUMMARIES: Functions = {
    "mean": numeric.mean,
    "median": numeric.summary_of_one(np.median),
    "sd": lambda x, na_rm=True: numeric.var(x, na_rm=na_rm) ** 0.5,
    "var": numeric.var,
    "IQR": numeric.summary_of_one(lambda x: np.ptp(numeric.quantiles(x, [0.25, 0.75]))),
    "quantile": numeric.quantile,
    "min": numeric.summary_of_all(np.min),
    "max": numeric.summary_of_all(np.max),
    "sum": numeric.summary_of_all(np.sum),
    "range": numeric.range_,
    "length": numeric.length,
    "len": numeric.length,
}

# These learn from the rows that are fitted, so they run again once those are known.
CENTRING: Functions = {
    "scale": numeric.scale,
    "center": lambda x, *, state: numeric.scale(x, scale=False, state=state),
    "standardize": numeric.standardize,
}


def _cbind(*columns: Any) -> Numeric:
    if not columns:
        raise PredconfError("it needs columns, as in cbind(successes, failures)")
    return Numeric(np.array([as_vector(column) for column in columns]))


# These make a whole term, so they wait until incomplete rows are gone. They get plain arrays.
WHOLE_TERMS: Functions = {
    **{name: getattr(splines, name) for name in ("bs", "ns", "cr", "cc", "rcs", "poly")},
    "s": smooths.s,
    "te": smooths.te,
    "|": smooths.random_intercept,
    "Surv": survival.surv,
    "strata": survival.strata,
    "cbind": _cbind,
    "offset": lambda x: Offset(as_vector(x)),
}

FUNCTIONS: Functions = {
    **MATHEMATICAL,
    **SUMMARIES,
    **CENTRING,
    **WHOLE_TERMS,
    "I": lambda x: x,
    "c": numeric.combine,
    "list": lambda x: items_of(x),
    "seq": numeric.seq,
    "rank": numeric.rank,
    "pmin": numeric.rowwise_extreme(np.minimum, np.fmin),
    "pmax": numeric.rowwise_extreme(np.maximum, np.fmax),
    "is.na": numeric.is_na,
    "xor": lambda x, y: operators.compare("!=", factors.as_logical(x), factors.as_logical(y)),
    "ifelse": factors.ifelse,
    "C": contrasts.categorical,
    "factor": factors.factor,
    "ordered": factors.ordered,
    "as.ordered": lambda x, *, state: factors.ordered(x, state=state),
    "droplevels": lambda x, *, state: factors.factor(x, state=state),
    "addNA": factors.add_na,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "cut": factors.cut,
    **dict.fromkeys(("as_numeric", "as.double"), factors.as_numeric),
    "as.integer": factors.as_integer,
    "as.logical": factors.as_logical,
    "as.character": lambda x: as_text(x),
}

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("NULL", "None"), None),
    **dict.fromkeys(("NA", "NaN", "NA_real_", "NA_integer_", "NA_character_"), np.nan),
    "Inf": np.inf,
    "pi": np.pi,
    "np": np,
    **{kind.__name__: kind for kind in (int, float, str, bool)},
    **{name: contrasts.ContrastChoice(name) for name in contrasts.KINDS},
}

# What a function's name stands for where it is passed on, as in age.apply(sqrt).
PASSED_ON = {
    name: getattr(np, name) for name in f"{_SAME_IN_NUMPY} log round mean median min max".split()
}
