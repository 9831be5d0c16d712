"""This module holds `roi` and `searchlight`, which test a model in each region or sphere."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Unpack

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from predconf._base import PredconfError, warn
from predconf._core.arguments import Column, Data, FamilyChoice, Folds, Seed
from predconf._core.calls import Call
from predconf._crossval.estimators import warn_if_frozen
from predconf._crossval.refitting import describe_refits, shuffler_of_features
from predconf._crossval.splits import Splits
from predconf._crossval.training import ADJUSTED_METHODS, Train, Training
from predconf._inference.tfce import Clusters
from predconf._present.text import many
from predconf._screening.results import TFCE_METHODS
from predconf.regions._arguments import FeatureInput, Image, Labels, ModelOptions, Names, Positions
from predconf.regions._correcting import conclude, with_normal_tests
from predconf.regions._features import make_scoring, read_permutations
from predconf.regions._labels import read_labelled
from predconf.regions._parameters import with_region_parameters
from predconf.regions._region_results import RegionResults
from predconf.regions._ridge import describe_model
from predconf.regions._scan import Models, Scan, scan
from predconf.regions._spheres import read_spheres

_MOST_REDRAWN_FOLDS = 5
_FLIPS = (
    " Family-wise p-values were also found by flipping the signs of the outcome's residuals, with "
    "the predictions held fixed, and the larger of the two is given."
)


@with_region_parameters
def roi(
    X: FeatureInput,
    labels: Labels,
    formula: str,
    data: Data,
    *,
    estimator: BaseEstimator | None = None,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    train: Train = "raw",
    n_resamples: int = 999,
    rng: Seed | None = None,
    regions: Hashable | Iterable[Hashable] | None = None,
    names: Names | None = None,
    mask: Image | None = None,
    groups: Column | None = None,
    blocks: Column | None = None,
    n_jobs: int | None = None,
    correct: bool = True,
    **options: Unpack[ModelOptions],
) -> RegionResults:
    """Cross-validate a model in each region, and test what it adds to the confounds.

    Each region gets the test of ``cross_validate(...).permutation_test()``. All regions share the
    permutations, which gives family-wise p-values. Where the checks show that the formula misses a
    curve, an interaction or a grouping of the rows, it is corrected once for all regions, and the
    table holds the result.

    :param n_resamples: the number of permutations. With 0 there are no p-values.
    :param regions: the regions to test, chosen before seeing the results. The default is all.
    :returns: a `RegionResults`, with a row for each region.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> results = regions.roi(X, labels, "memory ~ pred + age", data, train="adjusted", rng=0)
    >>> results.to_frame().query("pvalue_fwer <= 0.05").index.tolist()
    ['hippocampus']
    """
    call = Call("regions.roi").given(
        estimator=estimator, regions=regions, names=names, mask=mask, blocks=blocks, train=train
    )
    training = Training.read(train, bounded=estimator is None)
    scoring = make_scoring(call, formula, data, family, cv, groups, training, options, correct)
    features, found = read_labelled(X, labels, scoring.splits, names, mask)
    models = Models(
        estimator, features, found if regions is None else found.choose(regions), scoring
    )
    shape = (len(models.regions.names),) * 2 if found.symmetric else ()
    given = _Given(formula, data, family, groups, options, n_resamples, rng, blocks, n_jobs)
    return _test_each(models, "region", "Regions of interest", None, shape, given)


@with_region_parameters
def searchlight(
    X: FeatureInput,
    positions: Positions,
    formula: str,
    data: Data,
    *,
    radius: float,
    estimator: BaseEstimator | None = None,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    train: Train = "raw",
    n_resamples: int = 999,
    rng: Seed | None = None,
    centers: ArrayLike | Image | None = None,
    groups: Column | None = None,
    blocks: Column | None = None,
    n_jobs: int | None = None,
    correct: bool = True,
    **options: Unpack[ModelOptions],
) -> RegionResults:
    """Cross-validate a model in a sphere around each feature, and test what it adds to confounds.

    A sphere is named after its centre: its x, y and z in mm, its vertex, or the name of that
    feature. Neighbouring centres form clusters, which gives ``pvalue_tfce``.

    :param positions: a mask image; a surface image or mesh, along which distance is measured; a row
        of coordinates in mm for each feature; or an adjacency matrix, whose radius counts steps.
    :param radius: the size of a sphere, in mm or in the unit of `positions`. A feature at exactly
        this distance is inside.
    :param n_resamples: the number of permutations. With 0 there are no p-values.
    :param centers: a mask image, or True or False for each feature: where to put spheres.
    :returns: a `RegionResults`, with a row for each sphere.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> results = regions.searchlight(X, [0, 2, 9], "memory ~ pred + age", data, radius=3, rng=0)
    >>> results.to_frame().query("pvalue_fwer <= 0.05").index.tolist()
    [0, 1]
    """
    call = Call("regions.searchlight").given(
        radius=radius, estimator=estimator, centers=centers, blocks=blocks, train=train
    )
    training = Training.read(train, bounded=estimator is None)
    scoring = make_scoring(call, formula, data, family, cv, groups, training, options, correct)
    spheres = read_spheres(X, positions, scoring.splits, radius, centers)
    models = Models(estimator, spheres.features, spheres.regions, scoring)
    title = f"Searchlight of radius {radius:g} {spheres.unit}".strip()
    given = _Given(formula, data, family, groups, options, n_resamples, rng, blocks, n_jobs)
    return _test_each(models, "sphere", title, spheres.clusters, spheres.shape, given)


class _Given(NamedTuple):
    """These are the user's arguments that the tests need."""

    formula: str
    data: Any
    family: Any
    groups: Any
    options: Mapping[str, Any]
    n_resamples: int
    rng: Any
    blocks: Any
    n_jobs: int | None

    def with_groups(self, splits: Splits, groups: Any) -> Splits:
        """Draw as many folds as these `splits` have in a round, with these groups kept whole."""
        count = min(max(splits.rounds.count(0), 2), _MOST_REDRAWN_FOLDS)
        model = {"family": self.family, **self.options}
        return Splits.draw(splits.call, self.formula, self.data, count, groups, **model)


def _test_each(
    models: Models,
    unit: str,
    title: str,
    clusters: Clusters | None,
    shape: tuple[int, ...],
    given: _Given,
) -> RegionResults:
    """Test every region with shared permutations, and word the methods for the report."""
    scoring = models.scoring
    blocks = given.blocks
    count, seed = read_permutations(given.n_resamples, given.rng, blocks)
    shuffler = shuffler_of_features(scoring, blocks, None) if count else None

    def scan_of(scanned: Models) -> Scan:
        if scanned is models or not count:
            return scan(scanned, shuffler, clusters, count, seed, given.n_jobs)
        # Groups that were only guessed may differ too much in size to trade places.
        with suppress(PredconfError):
            shuffles = shuffler_of_features(scanned.scoring, blocks, None)
            if scanned.scoring.groups is scoring.groups or shuffles.moving_share >= 0.5:
                return scan(scanned, shuffles, clusters, count, seed, given.n_jobs)
        return with_normal_tests(scan(scanned, None, None, 0, seed, given.n_jobs), scanned.scoring)

    found = conclude(models, scan_of, given.groups, partial(given.with_groups, scoring.splits))
    if models.estimator is not None:
        warn_if_frozen(models.estimator)
    origin = (
        f"In each of {len(found.scan.frame):,} {unit}s, {describe_model(models.estimator)} was "
        f"cross-validated {scoring.splits.description}. "
        f"{ADJUSTED_METHODS if scoring.training.adjusted else ''}"
    )
    test = ""
    if shuffler:
        test = (
            f" {describe_refits(scoring, shuffler, blocks)} All {unit}s shared the "
            f"{count:,} permutations. The test of the studentised fold sum was "
            f"{'one' if scoring.is_signed else 'two'}-sided; family-wise p-values compare it with "
            "each permutation's largest, and false discovery rates follow Benjamini and Hochberg."
        )
        test += _FLIPS
        if clusters:
            test += TFCE_METHODS
    results = RegionResults.of(
        models, found, unit, title, (origin, test), shape, seed if count else None
    )
    if found.corrections.unchecked:
        warn(many.unchecked_warning(found.corrections, unit))
    # A user who goes straight to the table or the map never sees the summary's flags.
    for flag in results._flags if results._marked.any() else ():
        warn(f"The p-values may be too small: {flag.check}. {flag.problem} Try: {flag.advice}")
    return results
