"""The manual draws every kind of plot, and shows every table of the calibration study."""

import inspect
import re
from pathlib import Path
from typing import get_args

import predconf as pc

DOCS = Path(__file__).parents[2] / "docs"
#: What the gallery's code calls each kind of result.
VARIABLES = {
    "results": pc.Results,
    "risks": pc.Results,
    "validated": pc.CrossValidationResults,
    "permuted": pc.PermutationResults,
    "calibration": pc.CalibrationResults,
    "centres": pc.MetaResults,
    "comparison": pc.ComparisonResults,
    "sensitivity": pc.SensitivityResults,
    "attribution": pc.AttributionResults,
    "groups": pc.GroupResults,
    "bias": pc.BiasResults,
    "robustness": pc.RobustnessResults,
    "corrected": pc.MeasurementErrorResults,
    "compared_groups": pc.ComparedGroupResults,
    "screened": pc.ScreenResults,
    "tested": pc.regions.RegionResults,
    "weights": pc.regions.WeightResults,
    "chosen": pc.regions.WeightResults,
}


def literal_strings(annotation):
    if isinstance(annotation, str):
        return {annotation}
    return set().union(*map(literal_strings, get_args(annotation)))


def kinds_of(method):
    """The choices of the method's `kind`. Without that argument, it draws one kind."""
    if "kind" not in method.__annotations__:
        return {""}
    kinds = literal_strings(eval(method.__annotations__["kind"], method.__globals__))
    assert kinds, f"{method.__qualname__} should list its kinds as a Literal"
    return kinds


def test_the_gallery_draws_every_kind_of_plot():
    gallery, drawn = (DOCS / "gallery.rst").read_text("utf-8"), set()
    for variable, name, kind in re.findall(r'^   (\w+)\.(plot\w*)\((?:"(\w+)")?', gallery, re.M):
        method = getattr(VARIABLES[variable], name)
        drawn |= {(method, kind), (method, "")}
    # A cross-validation's plots are those of any result, and "folds".
    drawn |= {(pc.CrossValidationResults.plot, x) for y, x in drawn if y is pc.Results.plot}

    public = [getattr(module, name) for module in (pc, pc.regions) for name in module.__all__]
    offered = {
        (method, kind)
        for owner in filter(inspect.isclass, public)
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if name.startswith("plot")
        for kind in kinds_of(method)
    }
    assert (pc.Results.plot, "partition") in offered
    assert not [(method.__qualname__, kind) for method, kind in offered - drawn]


def test_the_pages_show_every_table_of_the_calibration_study():
    pages = "".join(x.read_text("utf-8") for x in DOCS.glob("*.rst"))
    shown = set(re.findall(r":file: calibration/(\S+)", pages))
    assert shown == {x.name for x in (DOCS / "calibration").glob("*.csv")}


def test_a_notebook_that_plots_is_stored_with_its_figures():
    texts = [path.read_text("utf-8") for path in (DOCS.parent / "notebooks").glob("*.ipynb")]
    plotting = [text for text in texts if ".plot(" in text]
    assert plotting and all("image/png" in text for text in plotting)
