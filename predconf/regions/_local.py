"""The strategies that fit a model in each region or sphere, and test it."""

from __future__ import annotations

from typing import Any

from predconf._base import PredconfError, warn
from predconf._crossval.refitting import describe_refits
from predconf._parallel import check_resamples, resolve_seed
from predconf._present import wording
from predconf.regions._features import make_plan
from predconf.regions._labels import read_labelled
from predconf.regions._region_results import RegionResults
from predconf.regions._ridge import describe_estimator
from predconf.regions._scan import Models, scan
from predconf.regions._spheres import read_spheres


def roi(
    X: Any,
    labels: Any,
    formula: str,
    data: Any,
    *,
    estimator: Any = None,
    family: Any = "gaussian",
    cv: Any = 5,
    n_resamples: int = 999,
    rng: Any = None,
    regions: Any = None,
    names: Any = None,
    mask: Any = None,
    groups: Any = None,
    blocks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> RegionResults:
    """Cross-validate a model in each region, and test what it adds to the confounds.

    Each row is what ``cross_validate(...).permutation_test()`` gives for that region alone. All
    regions share the permutations, which gives family-wise p-values.

    :param X: rows by features (an array or data frame), an array with more axes, a 4D image, or
        a 3D image for each row. An image may be given by its path.
    :param labels: a label for each feature (None for no region); a data frame of several labels,
        whose combinations are the regions; a dict from column name to label; for more axes, a
        dict with each axis's labels or None; or an atlas image, where 0 is no region.
    :param formula: ``pred`` stands for a region's out-of-fold prediction.
    :param estimator: the default is ridge regression or classification on standardised features,
        with ``alpha`` equal to their number.
    :param n_resamples: permutations. With 0 there are no p-values.
    :param regions: the regions to test, chosen before seeing the results. The default is all.
    :param names: the atlas's region names: a dict by code, or a list in the order of the codes.
    :param mask: an image of the voxels to use. The default is all that the atlas labels.
    :param groups: dependent rows, such as families. They stay in one fold, and move as one.
    :param blocks: shuffle only within these, such as sites.
    :param options: ``link``, ``event``, ``missing`` and ``context``. These, `family` and `cv` are
        as in `cross_validate`.
    """
    plan = make_plan(formula, data, family, cv, groups, **options)
    features, found = read_labelled(X, labels, plan, names, mask)
    models = Models(estimator, features, found if regions is None else found.choose(regions), plan)
    return _test_each(models, "region", "Regions of interest", n_resamples, rng, blocks, n_jobs)


def searchlight(
    X: Any,
    positions: Any,
    formula: str,
    data: Any,
    *,
    radius: float,
    estimator: Any = None,
    family: Any = "gaussian",
    cv: Any = 5,
    n_resamples: int = 999,
    rng: Any = None,
    centers: Any = None,
    groups: Any = None,
    blocks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> RegionResults:
    """`roi` for a sphere around each feature. See there for the other arguments.

    A sphere is named after its centre: its x, y and z in mm, or the name of that feature.

    :param positions: a mask image, or a row of coordinates in mm for each feature.
    :param radius: in mm. A feature at exactly this distance is inside.
    :param centers: a mask image, or True or False for each feature: where to put spheres.
    """
    plan = make_plan(formula, data, family, cv, groups, **options)
    models = Models(estimator, *read_spheres(X, positions, plan, radius, centers), plan)
    title = f"Searchlight of radius {radius:g} mm"
    return _test_each(models, "sphere", title, n_resamples, rng, blocks, n_jobs)


def _test_each(
    models: Models, unit: str, title: str, n_resamples: int, rng: Any, blocks: Any, n_jobs: Any
) -> RegionResults:
    plan, count, seed = models.plan, check_resamples(n_resamples, 0), resolve_seed(rng)
    if blocks is not None and not count:
        raise PredconfError("blocks= is for permutations. Give n_resamples too.")
    shuffler = plan.shuffler(blocks, None) if count else None
    found = scan(models, shuffler, count, seed, n_jobs)
    methods = (
        f"In each of {len(found.frame):,} {unit}s, {describe_estimator(models.estimator)} was "
        f"cross-validated in {len(plan.splits)} folds. {wording.model_methods(plan.problem)} It "
        f"was computed on {'the pooled test rows' if plan.pooled else 'each test fold'} and "
        "averaged."
    )
    if shuffler:
        signed = plan.problem.multinomial or len(plan.problem.prediction_block) == 1
        methods += (
            f" {describe_refits(shuffler, plan.keeps_splits, blocks)} All {unit}s shared the "
            f"{count:,} permutations. The test of the studentised fold sum was "
            f"{'one' if signed else 'two'}-sided; family-wise p-values compare it with each "
            "permutation's largest, and false discovery rates follow Benjamini and Hochberg."
        )
    title = f"{title}: {plan.problem.design.text}"
    results = RegionResults(models, found, unit, title, methods, seed if count else None)
    # A user who goes straight to the table or the map never sees the summary's flags.
    for flag in results._checks[0] if results._significant.any() else ():
        warn(f"The p-values may be too small: {flag.check}. {flag.problem} Try: {flag.advice}")
    return results
