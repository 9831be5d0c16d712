"""Multiply imputed data: splitting a stack of them, and what their fits must have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._core.hypothesis import HypothesisTest
from predconf._design.design import Design
from predconf._inference.estimates.pvalues import ALTERNATIVES, no_test
from predconf._inference.estimates.rubin import Rubin
from predconf._inference.nested import Nested, require_one_column
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits

_MAX_IMPUTATIONS = 1_000
_STATA_ID = "_mi_id"


def _place_of_original(
    design: Design, labels: Sequence[Any], members: Sequence[Array]
) -> int | None:
    """SPSS labels them. Under the number 0, their gaps tell them from an imputation."""
    names = [str(x).lower() for x in labels]
    if named := [place for place, x in enumerate(names) if x.startswith("original")]:
        return named[0]
    if not names[0].startswith("0"):
        return None
    first, second = members[:2]
    if np.count_nonzero(design.used & first) != np.count_nonzero(design.used & second):
        return 0
    # The gaps may lie outside the formula, as in the features of a model that accepts them.
    for name in design.table.names:
        with suppress(PredconfError):  # an odd column that the formula does not use stops no fit
            gaps = design.table.column(name).isna().to_numpy()
            if gaps[first].any() and not gaps[~first].any():
                return 0
    return None


def split_imputations(confound_model: ConfoundModel, imputations: Any) -> list[ConfoundModel]:
    """One setup for each imputation of a stacked table.

    The original data, which SPSS, Stata and mice stack with the imputations, are left out.
    """
    design, table = confound_model.design, confound_model.design.table
    codes, labels = design.labels_of_all_rows(imputations, "imputations")
    if not 2 <= len(labels) <= min(_MAX_IMPUTATIONS, table.nrows / 3):
        raise PredconfError(
            f"imputations has {len(labels):,} values in {table.nrows:,} rows. It should give the "
            "number of each row's imputation, of which there must be two or more."
        )
    members = [codes == code for code in range(len(labels))]
    if (place := _place_of_original(design, labels, members)) is not None:
        original = members.pop(place)
        if original.sum() > members[0].sum() and _STATA_ID in table:
            # In Stata's style mlong, an imputation holds only the rows that had gaps.
            ids = table.column(_STATA_ID).to_numpy()
            members = [rows | original & ~np.isin(ids, ids[rows]) for rows in members]
        if original.sum() != members[0].sum() or len(members) < 2:
            raise PredconfError(
                f"The original data have {original.sum():,} rows, and are followed by "
                f"{len(members)} imputation(s) of {members[0].sum():,}. Give two or more, each "
                "with all the rows."
            )
    return [
        confound_model.with_design(design.of_table_rows(np.flatnonzero(rows))) for rows in members
    ]


def check_alike(each: Sequence[Sequence[NestedFits]]) -> None:
    """`each` holds the repeats of each imputation."""
    traits: dict[str, Callable[[NestedFits], Any]] = {
        "formulas": lambda x: "".join(x.design.formula.expanded.split()),
        "families": lambda x: f"{x.outcome.words.model} of {x.outcome.words.target}",
        "predictions": lambda x: ", ".join(x.design.prediction),
        "covariances": lambda x: x.dependence.reported_cov_type,
        "groupings": lambda x: x.dependence.named_structure,
        "folds": lambda x: x.options.folds and x.options.folds.size,
        "expected directions": lambda x: x.options.side,
        "numbers of rows": lambda x: x.design.nobs,
        "levels in their factors": lambda x: ", ".join(x.coefficients.names),
    }
    found = {name: [trait(x[0]) for x in each] for name, trait in traits.items()}
    for name, values in (found | {"numbers of repeats": [*map(len, each)]}).items():
        if len(distinct := dict.fromkeys(values)) > 1:
            raise PredconfError(f"The imputations have different {name}: {quoted(distinct, 2)}.")


def check_order(nested_fits: Sequence[NestedFits]) -> None:
    """Rows are matched by position. In one order, the values that were observed line up."""
    first = nested_fits[0].design.variables
    for other in nested_fits[1:]:
        for name, values in other.design.variables.items():
            ours, theirs = first[name].to_numpy(object), values.to_numpy(object)
            in_place, anywhere = np.mean(ours == theirs), values.isin(first[name]).mean()
            if values.nunique() > len(values) / 2 and in_place < anywhere / 4 and anywhere > 0.99:
                raise PredconfError(
                    "The imputations hold their rows in different orders, so a row's values cannot "
                    "be averaged. Sort each in the same way, or give the rows to predict(data)."
                )


def _pooled_score_test(
    rubin: Rubin, nested_fits: Sequence[NestedFits], blocks: Sequence[Nested]
) -> tuple[HypothesisTest, float]:
    """Rubin's rules for the scores of the block's own columns, which mean the same in each fit."""
    scores, matrices = [], []
    for fits, block in zip(nested_fits, blocks, strict=True):
        score, matrix = block.robust_score(fits.dependence)
        unmix = np.linalg.inv(block.mix[np.ix_(block.kept, block.kept)])
        scores.append(unmix @ score)
        matrices.append(unmix @ matrix @ unmix.T)
    test, missing = rubin.wald_test(np.array(scores), np.array(matrices), np.inf)
    return replace(test, method="pooled robust score test"), missing


def pooled_test(
    rubin: Rubin,
    nested_fits: Sequence[NestedFits],
    blocks: Sequence[Nested],
    kind: str | None = None,
    alternative: str | None = None,
) -> tuple[HypothesisTest, float]:
    """Rubin's t or D1 for a block of columns, with the fraction of missing information."""
    rank, method, alternative = blocks[0].rank, "pooled Wald test", alternative or "two-sided"
    by_score = (
        kind in (None, "score") and blocks[0].default_kind(nested_fits[0].covariance) == "score"
    )
    if not by_score:
        check_choice("With imputations, kind", kind or "wald", ("wald", "t" if rank <= 1 else "F"))
    check_choice("alternative", alternative, ALTERNATIVES)
    if alternative != "two-sided":
        require_one_column(rank)
    if any(x.rank != rank or not rank or x.diverges for x in blocks):
        return no_test(method, rank, "an imputation's estimate is aliased or diverges"), np.nan
    if by_score:
        test, missing = _pooled_score_test(rubin, nested_fits, blocks)
        return blocks[0].sided(test, alternative), missing
    pairs = [(x, y.dependence.covariance(x.full)) for x, y in zip(blocks, nested_fits, strict=True)]
    estimates = np.array([x.contrasts @ x.full.coef for x in blocks])
    matrices = np.array([covariance.matrix(x.contrasts) for x, covariance in pairs])
    df = float(np.mean([covariance.df(x.contrasts) for x, covariance in pairs]))
    if not np.isfinite(matrices).all() or not df > 0:
        return no_test(method, rank, "an imputation has no standard error"), np.nan
    test, missing = rubin.wald_test(estimates, matrices, df)
    return blocks[0].sided(test, alternative), missing
