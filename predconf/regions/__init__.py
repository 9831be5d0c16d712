"""Where in the brain is the signal, and does it survive the confounds?

`roi` and `searchlight` test each region beyond the confounds. `select`, `sparse`, `mkl` and
`summarize_weights` test one model of all regions, and describe its weights. With
``train="adjusted"``, each of them learns from the residuals on the confounds.
"""

# The private modules use these words. A "strategy" is one of the six analyses above. A "point" is
# a voxel or a vertex, and an "anatomy" says which points of a volume or surface are the features. A
# "place" is a region's position in the table. A region's "direction" is the partial correlation of
# its mean standardised feature with the outcome. A prediction runs "backwards" if its slope has the
# sign that was not expected. `_crossval` explains "round", "learner", "order" and "paired".

from predconf.regions._local import roi, searchlight
from predconf.regions._mkl_estimators import SimpleMKLClassifier, SimpleMKLRegressor
from predconf.regions._region_results import RegionResults
from predconf.regions._strategies import mkl, select, sparse, summarize_weights
from predconf.regions._weight_map import weight_map
from predconf.regions._weight_results import WeightResults

__all__ = [
    "RegionResults",
    "SimpleMKLClassifier",
    "SimpleMKLRegressor",
    "WeightResults",
    "mkl",
    "roi",
    "searchlight",
    "select",
    "sparse",
    "summarize_weights",
    "weight_map",
]
