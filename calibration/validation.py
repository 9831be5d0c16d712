"""Gains on new rows, summaries over centres, and the other intervals of a validation."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes
from predconf._inference.concordance import area_under_curve

LEFT = {"gaussian": "y", "binomial": "case", "cox": "Surv(time, event)"}
#: The measures that are better where they are lower.
LOSSES = ["mae", "rmse", "brier"]
COVERS, THRESHOLD = (0.90, 1.0), 0.4


def _people(rows: int, columns: int, effect: float, rng: np.random.Generator) -> pd.DataFrame:
    values, age = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    eta = 0.6 * age + effect * values.sum(axis=1) / np.sqrt(columns) - 0.5
    death, lost = rng.exponential(np.exp(-eta)), rng.exponential(3, rows)
    data = pd.DataFrame(values + age[:, None] / 2).add_prefix("x").assign(age=age, eta=eta)
    data["y"], data["case"] = eta + rng.normal(size=rows), rng.random(rows) < expit(eta)
    return data.assign(time=np.minimum(death, lost), event=death < lost)


@cache
def _new_rows(columns: int, effect: float) -> pd.DataFrame:
    return _people(20_000, columns, effect, np.random.default_rng(0))


def _on_new_rows(family: str, predicted: np.ndarray, new: pd.DataFrame) -> dict[str, float]:
    """Where it can be, a measure is taken against the true means, which leaves it less noise."""
    if family == "gaussian":
        error = np.mean((predicted - new["eta"]) ** 2) + 1
        return {"r2": 1 - error / (new["eta"].var() + 1), "rmse": error**0.5}
    if family == "cox":
        scored = pc.coxph("Surv(time, event) ~ pred", new.assign(pred=np.log(predicted))).fit()
        return {"concordance": scored.performance["concordance"]}
    risk, called = expit(new["eta"].to_numpy()), predicted >= THRESHOLD
    return {
        "auc": area_under_curve(predicted, risk, 1 - risk).item(),
        "brier": np.mean((predicted - risk) ** 2 + risk * (1 - risk)),
        "net_benefit": np.mean(called * (risk - THRESHOLD)) / (1 - THRESHOLD),
    }


def _adjusted_auc(results: pc.Results, data: pd.DataFrame, new: pd.DataFrame) -> float:
    names, controls = results.params.index.drop("Intercept"), data[~data["case"]]
    own, eta = (x[names].to_numpy() @ results.params[names].to_numpy() for x in (controls, new))
    left = eta - np.polyval(np.polyfit(controls["age"], own, 1), new["age"].to_numpy())
    risk = expit(new["eta"].to_numpy())
    return area_under_curve(left, risk, 1 - risk).item()


def gains(family: str, columns: int, effect: float, rng: np.random.Generator) -> Outcomes:
    """With no effect, whether each interval shows a benefit; with one, whether it covers."""
    data, names = _people(300, columns, effect, rng), [f"x{x}" for x in range(columns)]
    formula = f"{LEFT[family]} ~ {' + '.join(names)} + age"
    results = pc.glm(formula, data, family=family, prediction=names).fit()
    threshold = THRESHOLD if family == "binomial" else None
    table = results.metrics(99, threshold=threshold, rng=rng).dropna(subset="gain")
    if not effect:
        return (table["low"] > 0).mask(table.index.isin(LOSSES), table["high"] < 0).to_dict()
    new = _new_rows(columns, effect)
    before, after = (
        pd.Series(_on_new_rows(family, results.predict(new, x).to_numpy(), new))
        for x in ("confounds", "full")
    )
    truth = after - before
    if family == "binomial":
        truth["adjusted_auc"] = _adjusted_auc(results, data, new) - 0.5
    return truth.between(table["low"][truth.index], table["high"][truth.index]).to_dict()


def _centres(count: int, rows: int, tau: float, rng: np.random.Generator) -> pd.DataFrame:
    """pred is the true risk of a case, and of an event by time 1, but for the centre's shift."""
    site, (age, own) = np.arange(count * rows) % count, rng.normal(size=(2, count * rows))
    eta = 0.5 * age + 0.7 * own - 0.7
    risk = expit(eta + rng.normal(0, tau, count)[site])
    death, lost = rng.exponential(-1 / np.log1p(-risk)), rng.exponential(2, len(site))
    data = pd.DataFrame({"pred": expit(eta), "age": age, "site": site, "case": death <= 1})
    return data.assign(time=np.minimum(death, lost), event=death < lost)


def _fit(family: str, data: pd.DataFrame) -> pc.Results:
    return pc.glm(f"{LEFT[family]} ~ logit(pred) + age", data, family=family).fit()


def alike_centres(family: str, count: int, rows: int, rng: np.random.Generator) -> Outcomes:
    horizon = 1 if family == "cox" else None
    table = _fit(family, _centres(count, rows, 0, rng)).meta("site", horizon=horizon).to_frame()
    return (table["pvalue_heterogeneity"] <= ALPHA).to_dict()


def unlike_centres(count: int, rng: np.random.Generator) -> Outcomes:
    table = _fit("binomial", _centres(count, 200, 0.4, rng)).meta("site").to_frame()
    large, slope = table.loc["in_the_large"], table.loc["slope"]
    return {
        "in the large": large["low"] <= 0 <= large["high"],
        "in a new centre": large["new_low"] <= rng.normal(0, 0.4) <= large["new_high"],
        "slope": slope["low"] <= 1 <= slope["high"],
    }


def calibrated(family: str, censoring: str, rng: np.random.Generator) -> Outcomes:
    settings = {"horizon": 1, "censoring": censoring} if family == "cox" else {}
    calibration = _fit(family, _centres(1, 500, 0, rng)).calibration(**settings)
    row, truths = (
        calibration.to_frame().iloc[0],
        {"in_the_large": 0, "slope": 1, "observed_expected": 1},
    )
    covers = {x: row[f"{x}_low"] <= truth <= row[f"{x}_high"] for x, truth in truths.items()}
    return covers | {"flagged": bool(calibration.summary().flags)}


def quantiles(family: str, rng: np.random.Generator) -> Outcomes:
    data = _people(500, 1, 0, rng)
    results = pc.glm(f"{LEFT[family]} ~ x0 + age", data, family=family, prediction="x0").fit()
    return {"rejects": results.quantiles(10)["pvalue"][10] <= ALPHA}


def survey_interaction(family: str, rng: np.random.Generator) -> Outcomes:
    """Each of 30 sampling units has a slope of its own, and rows of all three groups."""
    data, unit = _people(900, 1, 0, rng), np.arange(900) % 30
    eta = data["eta"] + rng.normal(0.5, 0.3, 30)[unit] * data["x0"]
    data["y"], data["case"] = eta + rng.normal(size=900), rng.random(900) < expit(eta)
    weights = {"weights": rng.uniform(1, 4, 900), "weight_type": "sampling"}
    model = pc.glm(f"{LEFT[family]} ~ x0 + age", data, family=family, prediction="x0", **weights)
    results = model.fit(groups=unit, strata=unit % 5).by(rng.integers(3, size=900))
    return {"rejects": results.heterogeneity.pvalue <= ALPHA}


def equal_predictions(effect: float, rng: np.random.Generator) -> Outcomes:
    options = {"family": "binomial", "n_resamples": 99, "rng": rng}
    data = _people(300, 2, effect, rng)
    table = pc.compare("case ~ pred + age", data, ["x0", "x1"], **options).measures.droplevel(
        [0, 1]
    )
    return {"rejects": (table["low"]["auc"] > 0) | (table["high"]["auc"] < 0)}


def cells() -> list[Cell]:
    judged = {
        "gaussian": ["r2", "rmse"],
        "binomial": ["auc", "adjusted_auc", "brier", "net_benefit"],
        "cox": ["concordance"],
    }
    pooled = ["effect", "auc", "in_the_large", "slope", "observed_expected"]
    rejecting = {f"highest tenth, {x}": partial(quantiles, x) for x in LEFT}
    rejecting |= {
        f"survey by, {x}": partial(survey_interaction, x) for x in ("gaussian", "binomial")
    }
    rejecting |= {f"difference in AUC, effect {x}": partial(equal_predictions, x) for x in (0, 0.8)}
    return [
        *(
            Cell(
                table,
                f"{x}, {columns} columns",
                partial(gains, x, columns, effect),
                300,
                dict.fromkeys(names, target),
            )
            for table, effect, target in (
                ("gains-null", 0, (0, 0.06)),
                ("gains-new-rows", 0.6, COVERS),
            )
            for x, names in judged.items()
            for columns in (1, 10)
        ),
        *(
            Cell(
                "centres-alike",
                f"{x}, {count} centres of {rows}",
                partial(alike_centres, x, count, rows),
                300,
                dict.fromkeys(pooled, (0, 0.08)),
            )
            for x, count, rows in (("binomial", 10, 60), ("binomial", 4, 300), ("cox", 5, 150))
        ),
        *(
            Cell(
                "centres-unlike",
                f"{x} centres",
                partial(unlike_centres, x),
                300,
                {"in the large": COVERS},
            )
            for x in (5, 12)
        ),
        *(
            Cell(
                "calibrated",
                name,
                partial(calibrated, *x),
                500,
                dict.fromkeys(pooled[2:], (0.92, 1)) | {"flagged": (0, 0.02)},
            )
            for name, x in {
                "binomial": ("binomial", "km"),
                "cox": ("cox", "km"),
                "cox, censoring by the confounds": ("cox", "confounds"),
            }.items()
        ),
        *(
            Cell("validation-null", name, x, 500, {"rejects": AT_MOST})
            for name, x in rejecting.items()
        ),
    ]
