"""The conclusion on real tables: for models of the confounds alone, and for real predictions.

A negative control is trained on the confounds of other rows, and gets noise. It adds nothing. A
real prediction sees one more feature. Each run trains one of each, and tries the control at three
noises.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import predconf as pc
from calibration import real_tables
from calibration.cell import ALPHA, Cell, Outcomes
from calibration.conclusion import passes
from calibration.real_tables import NOISES, Study, Table

_FORMS = {"lines": False, "s()": True}
_PLANTED = 0.03  # the share of the outcome's variance that a planted effect adds


def _fitter(study: Study, smooth: bool, training: bool) -> Callable[[np.ndarray], pc.Results]:
    """Return a function that fits a prediction. All of them share the learners of `training=`."""
    data = study.test.assign(pred=study.real)
    formula, family = real_tables.formula(data, smooth), real_tables.family(data)
    model = pc.glm(formula, data, family=family, training=study.training if training else None)
    fitted = model._confound_model

    def fit(values: np.ndarray) -> pc.Results:
        design = fitted.design.with_prediction({"pred": values})
        return pc.Model(fitted.with_prediction_of(design), model._call).fit()

    return fit


def _controls(study: Study, rng: np.random.Generator) -> list[np.ndarray]:
    noise = study.control.std() * rng.normal(size=(len(NOISES), len(study.control)))
    return [study.control + size * own for size, own in zip(NOISES, noise, strict=True)]


def _rates(study: Study, smooth: bool, training: bool, rng: np.random.Generator) -> Outcomes:
    fit = _fitter(study, smooth, training)
    controls = pd.DataFrame([passes(fit(values)) for values in _controls(study, rng)]).mean()
    real = passes(fit(study.real))
    return {
        "controls: as typed": controls["as typed"],
        "controls: conclusion": controls["conclusion"],
        "real: as typed": real["as typed"],
        "real: conclusion": real["conclusion"],
        "real: kept": real["conclusion"] if real["as typed"] else np.nan,
    }


def _draw(tables: list[Table], tested: int, trained: int, rng: np.random.Generator) -> Study:
    table, learner = tables[rng.integers(len(tables))], rng.choice(list(real_tables.LEARNERS))
    return real_tables.study(table, learner, tested, trained, rng)


def among_few(kind: str, smooth: bool, rng: np.random.Generator) -> Outcomes:
    study = _draw(real_tables.FEW[kind], rng.choice([300, 800, 1500]), 1500, rng)
    return _rates(study, smooth, False, rng)


def among_many(kind: str, tested: int, training: bool, rng: np.random.Generator) -> Outcomes:
    """The formula has smooths in half of the runs."""
    tables, trained = real_tables.MANY[kind], 4000
    if tested > trained:
        tables, trained = [x for x in tables if len(real_tables.load(x)) >= 20_000], 8000
    return _rates(_draw(tables, tested, trained, rng), bool(rng.integers(2)), training, rng)


def planted(kind: str, rng: np.random.Generator) -> Outcomes:
    """A multiple of the control's own noise is added to the outcome, which is a known increment."""
    study = _draw(real_tables.MANY[kind], 1000, 4000, rng)
    noise = rng.normal(size=len(study.control))
    spread = pd.concat([study.test["y"], study.training["y"]]).std()
    data = study.test.assign(
        y=study.test["y"] + np.sqrt(_PLANTED / (1 - _PLANTED)) * spread * noise,
        pred=study.control + rng.choice(NOISES) * study.control.std() * noise,
    )
    formula = real_tables.formula(data, bool(rng.integers(2)))
    conclusion = pc.ols(formula, data, training=study.training).fit().conclusion
    return {
        "covered": conclusion.low <= _PLANTED <= conclusion.high,
        "interval too low": conclusion.high < _PLANTED,
        "found": conclusion.pvalue <= ALPHA,
    }


def double_ml(rng: np.random.Generator) -> Outcomes:
    """This needs the packages doubleml and lightgbm."""
    from doubleml import DoubleMLData, DoubleMLPLR
    from lightgbm import LGBMRegressor

    study = _draw(real_tables.MANY["held out"], 1000, 4000, rng)
    confounds = pd.get_dummies(study.test.drop(columns="y")).to_numpy(float)
    np.random.seed(rng.integers(2**31))  # noqa: NPY002 (DoubleML draws its folds from this)

    def is_found(values: np.ndarray) -> bool:
        data = DoubleMLData.from_arrays(confounds, study.test["y"].to_numpy(float), values)
        learner = LGBMRegressor(n_jobs=1, verbose=-1)
        return bool(DoubleMLPLR(data, learner, learner).fit().pval[0] <= ALPHA)

    controls = np.mean([is_found(values) for values in _controls(study, rng)])
    return {"controls: conclusion": controls, "real: conclusion": is_found(study.real)}


def cells() -> list[Cell]:
    def targets(controls: float, **real: float) -> dict[str, tuple[float, float]]:
        least = {f"real: {name}": (share, 1.0) for name, share in real.items()}
        return {"controls: conclusion": (0.0, controls)} | least

    few = [
        Cell(
            "negative-controls",
            f"3 to 6 confounds, {form}",
            partial(among_few, "held out", smooth),
            200,
            targets(0.06, kept=0.85),
        )
        for form, smooth in _FORMS.items()
    ]
    many = [
        Cell(
            "negative-controls",
            f"10 to 20 confounds, {tested:,} test rows{', with training rows' * training}",
            partial(among_many, "held out", tested, training),
            runs,
            targets(0.08, conclusion=least),
        )
        for tested, training, runs, least in [
            (1000, False, 300, 0.7),
            (1000, True, 200, 0.85),
            (12_000, False, 40, 0.0),
            (12_000, True, 60, 0.85),
        ]
    ]
    return [
        *few,
        *many,
        Cell("negative-controls", "10 to 20 confounds, 1,000 test rows, DoubleML", double_ml, 60),
        Cell(
            "planted",
            "with training rows",
            partial(planted, "held out"),
            200,
            {"covered": (0.9, 1)},
        ),
    ]
