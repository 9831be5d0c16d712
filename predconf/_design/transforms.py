"""The functions and constants that a formula may use."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from predconf._base import Array, PredconfError, quoted
from predconf._design import smooths, splines, survival
from predconf._design.values import Factor, Numeric, Offset, as_factor, as_vector


def _place_of(factor: Factor, level: Any) -> int:
    labels = [str(known) for known in factor.levels]
    if level in factor.levels:
        return factor.levels.index(level)
    if str(level) in labels:
        return labels.index(str(level))
    raise PredconfError(f"it has no level {level!r}; its levels are {quoted(labels)}")


def _categorical(values: Any, contrasts: Any = None, levels: Any = None, **patsy: Any) -> Factor:
    from formulaic.transforms import contrasts as kinds

    contrast = patsy.pop("contrast", contrasts)
    if patsy:
        raise PredconfError(f"it takes no argument {quoted(patsy)}")
    factor = as_factor(values)
    if levels is not None:
        wanted = [str(level) for level in as_factor(levels).levels]
        order = dict.fromkeys(wanted[code] for code in as_factor(levels).codes)
        labels = [str(level) for level in factor.levels]
        if unlisted := [label for label in labels if label not in order]:
            raise PredconfError(f"levels= lacks {quoted(unlisted)}")
        places = [labels.index(label) for label in order if label in labels]
        factor = Factor(np.argsort(places)[factor.codes], [factor.levels[i] for i in places])
    contrast = contrast() if isinstance(contrast, type) else contrast
    if contrast is None:
        return factor
    if type(contrast) is kinds.TreatmentContrasts:
        base = contrast.base
        if base is kinds.UNSET:
            return factor
        # As in patsy, an integer that is not a level is a position.
        count = len(factor.levels)
        by_position = isinstance(base, int) and base not in factor.levels and -count <= base < count
        return replace(factor, reference=base % count if by_position else _place_of(factor, base))
    if not isinstance(contrast, kinds.Contrasts):
        contrast = kinds.CustomContrasts(contrast)
    return replace(factor, contrast=contrast)


def _factor(x: Any, levels: Any = None, ordered: bool | None = None) -> Factor:
    ordered = as_factor(x).ordered if ordered is None else bool(ordered)
    return replace(_categorical(x, levels=levels), ordered=ordered)


def _relevel(values: Any, ref: Any) -> Factor:
    factor = as_factor(values)
    return replace(factor, reference=_place_of(factor, ref))


def _scale(x: Any, center: bool = True, scale: bool = True, ddof: int = 1) -> Array:
    x = as_vector(x)
    x = x - x.mean() if center else x
    return x / (np.sqrt(x @ x / (len(x) - ddof)) or 1.0) if scale else x


def _standardize(x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array:
    return _scale(x, center, rescale, ddof)


@cache
def namespace() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    borrowed = ("contr", "Treatment", "Sum", "Helmert", "Diff", "Poly")
    from_numpy = "log log2 log10 log1p exp expm1 sqrt abs sin cos tan floor round pi mean median"
    return {
        **{name: TRANSFORMS[name] for name in borrowed},
        **{name: getattr(np, name) for name in from_numpy.split()},
        **{kind.__name__: kind for kind in (int, float, str, bool, list, range, len, min, max)},
        **{f.__name__: f for f in (splines.bs, splines.ns, splines.cr, splines.cc, splines.poly)},
        "s": smooths.s,
        "te": smooths.te,
        "np": np,
        "I": lambda x: x,
        "C": _categorical,
        "factor": _factor,
        "ordered": lambda x, levels=None: _factor(x, levels, ordered=True),
        "Surv": survival.surv,
        "strata": survival.strata,
        "cbind": lambda *columns: Numeric(np.array([as_vector(x) for x in columns])),
        "relevel": _relevel,
        "as_numeric": lambda x: np.asarray(x, dtype=float),
        "logit": lambda p: special.logit(as_vector(p)),
        "qlogis": lambda p: special.logit(as_vector(p)),
        "center": lambda x: _scale(x, scale=False),
        "scale": _scale,
        "standardize": _standardize,
        "offset": lambda x: Offset(as_vector(x)),
        "c": lambda *values: list(values),
        "TRUE": True,
        "FALSE": False,
    }
