"""This module splits stacked imputations, checks that their fits agree, and pools their tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._core.hypothesis import HypothesisTest
from predconf._design.design import Design
from predconf._inference.estimates.estimates import without_cut_points
from predconf._inference.estimates.pvalues import ALTERNATIVES, no_test
from predconf._inference.estimates.rubin import Rubin
from predconf._inference.nested import Nested, require_one_column
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits
from predconf._model.original_data import STATA_ID, holds_complete_cases, place_of_original
from predconf._model.stacks import have_same_rows, require_same_people

_MAX_IMPUTATIONS = 1_000


def split_imputations(confound_model: ConfoundModel, imputations: Any) -> list[ConfoundModel]:
    """Return a confound model for each imputation of a stacked table.

    The original data, which SPSS, Stata and mice stack with the imputations, are left out.
    """
    design = confound_model.design
    table = confound_model.design.table
    codes, labels = design.labels_of_all_rows(imputations, "imputations")
    if not 2 <= len(labels) <= min(_MAX_IMPUTATIONS, table.nrows / 3):
        raise PredconfError(
            f"imputations has {len(labels):,} values in {table.nrows:,} rows. It should give the "
            "number of each row's imputation, of which there must be two or more."
        )
    members = [codes == code for code in range(len(labels))]
    place = place_of_original(design, labels, members)
    if place is not None:
        members = _without_original(design, members, place)
    each = [
        confound_model.with_design(design.of_table_rows(np.flatnonzero(rows))) for rows in members
    ]
    require_same_people([model.design for model in each])
    for model in each:
        model.set_aside = None if place is None else str(labels[place])
    return each


def _without_original(design: Design, members: list[Array], place: int) -> list[Array]:
    """Return the rows of each imputation, given the place of the original data among `members`."""
    original = members[place]
    members = members[:place] + members[place + 1 :]
    if original.sum() > members[0].sum() and STATA_ID in design.table:
        # In Stata's style mlong, an imputation holds only the rows that had missing values.
        ids = design.table.column(STATA_ID).to_numpy()
        members = [rows | original & ~np.isin(ids, ids[rows]) for rows in members]
    if len(members) < 2 or (
        original.sum() > members[0].sum() and not holds_complete_cases(design, original, members[0])
    ):
        raise PredconfError(
            f"The original data have {original.sum():,} rows, and are followed by "
            f"{len(members)} imputation(s) of {members[0].sum():,}. Give two or more, each "
            "with all the rows."
        )
    return members


def check_alike(each: Sequence[Sequence[NestedFits]]) -> None:
    """Refuse imputations whose models differ. `each` holds the repeats of each imputation."""
    traits: dict[str, Callable[[NestedFits], Any]] = {
        "formulas": lambda fits: "".join(fits.design.formula.expanded.split()),
        "families": lambda fits: f"{fits.outcome.words.model} of {fits.outcome.words.target}",
        "predictions": lambda fits: ", ".join(fits.design.prediction),
        "covariances": lambda fits: fits.dependence.reported_cov_type,
        "groupings": lambda fits: fits.dependence.named_structure,
        "folds": lambda fits: fits.options.folds and fits.options.folds.size,
        "expected directions": lambda fits: fits.options.side,
    }
    found = {name: [trait(repeats[0]) for repeats in each] for name, trait in traits.items()}
    for name, values in (found | {"numbers of repeats": [*map(len, each)]}).items():
        if len(distinct := dict.fromkeys(values)) > 1:
            raise PredconfError(f"The imputations have different {name}: {quoted(distinct, 2)}.")
    _check_rows_and_levels([repeats[0] for repeats in each])


def _check_rows_and_levels(each: Sequence[NestedFits]) -> None:
    """Refuse imputations whose factors have different levels, or of which only some are complete.

    The rows of a subgroup and the cut points of a factor may differ, as imputed values set them.
    """
    designs = [fits.design for fits in each]
    causes = [set(design.dropped) for design in designs]
    unfilled = set.union(*causes) - set.intersection(*causes)
    if unfilled and len({design.nobs for design in designs}) > 1:
        raise PredconfError(
            "The imputations have different numbers of rows, as only some have missing values in "
            f"{quoted(sorted(unfilled))}. Leave out the original data, and give the completed ones."
        )
    first = each[0].coefficients.names
    for names in (fits.coefficients.names for fits in each[1:]):
        if without_cut_points(names) != without_cut_points(first):
            raise PredconfError(
                "The imputations have different levels in their factors: only some have "
                f"{quoted(sorted({*names} ^ {*first}) or names, 3)}. Merge the rare levels with "
                "others, so that each imputation has the same ones in the same order."
            )


def check_order(nested_fits: Sequence[NestedFits]) -> None:
    """Refuse imputations whose rows are in different orders, as rows are matched by position."""
    first = nested_fits[0].design.variables
    for other in nested_fits[1:]:
        if not have_same_rows(nested_fits[0].design, other.design):
            raise PredconfError(
                "The imputations hold different rows, as a subgroup that rests on imputed values "
                "does, so a row's values cannot be averaged. Give the rows to predict(data), or "
                "ask each of results.fits."
            )
        for name, values in other.design.variables.items():
            ours, theirs = first[name].to_numpy(object), values.to_numpy(object)
            in_place = np.mean(ours == theirs)
            anywhere = values.isin(first[name]).mean()
            if values.nunique() > len(values) / 2 and in_place < anywhere / 4 and anywhere > 0.99:
                raise PredconfError(
                    "The imputations hold their rows in different orders, so a row's values cannot "
                    "be averaged. Sort each in the same way, or give the rows to predict(data)."
                )


def _pooled_score_test(
    rubin: Rubin, nested_fits: Sequence[NestedFits], blocks: Sequence[Nested]
) -> tuple[HypothesisTest, float]:
    """Apply Rubin's rules to the scores of the block's columns, which all fits share."""
    scores = []
    matrices = []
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
    """Test a block by Rubin's t, or by D1 of Li, Raghunathan and Rubin (1991) if it is wider.

    The fraction of missing information is returned too.
    """
    rank = blocks[0].rank
    method = "pooled Wald test"
    alternative = alternative or "two-sided"
    by_score = (
        kind in (None, "score") and blocks[0].default_kind(nested_fits[0].covariance) == "score"
    )
    if not by_score:
        check_choice("With imputations, kind", kind or "wald", ("wald", "t" if rank <= 1 else "F"))
    check_choice("alternative", alternative, ALTERNATIVES)
    if alternative != "two-sided":
        require_one_column(rank)
    if any(block.rank != rank or not rank or block.diverges for block in blocks):
        return no_test(method, rank, "an imputation's estimate is aliased or diverges"), np.nan
    if by_score:
        test, missing = _pooled_score_test(rubin, nested_fits, blocks)
        return blocks[0].sided(test, alternative), missing
    pairs = [
        (block, y.dependence.covariance(block.full))
        for block, y in zip(blocks, nested_fits, strict=True)
    ]
    estimates = np.array([block.contrasts @ block.full.coef for block in blocks])
    matrices = np.array([covariance.matrix(block.contrasts) for block, covariance in pairs])
    df = float(np.mean([covariance.df(block.contrasts) for block, covariance in pairs]))
    if not np.isfinite(matrices).all() or not df > 0:
        return no_test(method, rank, "an imputation has no standard error"), np.nan
    test, missing = rubin.wald_test(estimates, matrices, df)
    return blocks[0].sided(test, alternative), missing
