"""This module gives C(), which sets a factor's contrasts, in R's forms and in patsy's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from predconf._base import PredconfError, check_count, quoted
from predconf._formula.rlang.calls import TransformState
from predconf._formula.rlang.factors import place_of, with_levels
from predconf._formula.rlang.values import Factor
from predconf._formula.rlang.vectors import labels_of
from predconf._formula.syntax.nodes import Integer

# Each name that a formula may use, and the class in formulaic.
KINDS = {
    **{
        f"contr.{kind.lower()}": kind
        for kind in ("Treatment", "Sum", "Helmert", "Poly", "Diff", "Custom")
    },
    **{kind: kind for kind in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    "contr.SAS": "SAS",
}


@dataclass(frozen=True)
class ContrastChoice:
    """This is a contrast as it was typed. What its arguments mean depends on the factor."""

    name: str
    arguments: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()

    def __call__(self, *arguments: Any, **options: Any) -> ContrastChoice:
        return ContrastChoice(self.name, arguments, tuple(options.items()))


def categorical(
    x: Any, contrasts: Any = None, levels: Any = None, *, base: Any = None, state: TransformState
) -> Factor:
    """Make a factor with the given contrasts, levels or reference level, as C() does.

    `state` remembers the levels of the fitted rows, so that new rows get the same columns.
    """
    factor = replace(state.factor(labels_of(x)), text=False)
    if isinstance(levels, int | float):
        raise PredconfError("how.many= is not supported. For a trend write poly(as.numeric(x), 1)")
    if levels is not None:
        listed = with_levels(factor, levels)
        if len(unlisted := np.unique(factor.codes[(listed.codes < 0) & (factor.codes >= 0)])):
            raise PredconfError(f"levels= lacks {quoted(factor.levels[code] for code in unlisted)}")
        factor = state.factor(listed, "listed")
    if isinstance(contrasts, str) and contrasts in KINDS:
        contrasts = ContrastChoice(contrasts)
    if base is not None:
        if contrasts not in (None, ContrastChoice("contr.treatment")):
            raise PredconfError("base= goes with contr.treatment")
        contrasts = ContrastChoice("contr.treatment", (len(factor.levels), base))
    return factor if contrasts is None else _with_contrast(factor, contrasts)


def _with_contrast(factor: Factor, contrast: Any) -> Factor:
    """Attach a named contrast or a matrix. Treatment contrasts only set the reference level."""
    from formulaic.transforms import contrasts as kinds

    count = len(factor.levels)
    if isinstance(contrast, ContrastChoice):
        arguments = list(contrast.arguments)
        options = dict(contrast.options)
        # R's functions take the number of levels first, and count the base from 1.
        if (
            contrast.name.startswith("contr.")
            and options.pop("n", next(iter(arguments), None)) == count
        ):
            arguments = arguments[1:] if "n" not in dict(contrast.options) else arguments
            if contrast.name == "contr.treatment":
                position = options.pop("base", arguments.pop() if arguments else 1)
                if not arguments and not options:
                    return replace(factor, reference=check_count("base", position, 1, count) - 1)
            if arguments or options:
                raise PredconfError(f"{contrast.name}() takes only the number of levels here")
        elif "n" in dict(contrast.options) or (
            contrast.name in ("contr.sum", "contr.helmert", "contr.poly")
            and any(type(argument) in (int, Integer) for argument in arguments)
        ):
            raise PredconfError(f"the factor has {count} levels; write {contrast.name} alone")
        options = {key.replace("reference", "base"): value for key, value in options.items()}
        contrast = getattr(kinds, f"{KINDS[contrast.name]}Contrasts")(*arguments, **options)
    contrast = contrast() if isinstance(contrast, type) else contrast
    if type(contrast) is kinds.TreatmentContrasts:
        base = contrast.base
        if base is kinds.UNSET:
            return factor
        # As in patsy, an integer that is not a level is a position.
        by_position = isinstance(base, int) and base not in factor.levels and -count <= base < count
        return replace(factor, reference=base % count if by_position else place_of(factor, base))
    if not isinstance(contrast, kinds.Contrasts):
        matrix = (
            np.array(list(contrast.values())).T
            if isinstance(contrast, dict)
            else np.array(contrast)
        )
        if matrix.dtype.kind not in "fiu" or matrix.ndim != 2 or len(matrix) != count:
            raise PredconfError(
                f"its second argument must be a contrast, such as contr.sum, or a matrix of "
                f"{count} rows. To order the levels write levels=[...]"
            )
        contrast = kinds.CustomContrasts(contrast)
    return replace(factor, contrast=contrast)
