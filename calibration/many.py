"""The error rates and power of screens and maps, with no option set, where the formula is wrong."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import predconf as pc
from calibration.cell import ALPHA, Cell, Outcomes

FORMULA = "y ~ pred + age + dose"
ROWS, PERMUTATIONS = 300, 99
LEVEL = (0.0, 0.075)
MARGIN = "found, less 90% of that"
#: Each shape that the outcome and the null columns follow, with the formula that has it.
SHAPES = {
    "right formula": (lambda age, dose: 0 * age, FORMULA),
    "curve": (lambda age, dose: (age**2 - 1) / np.sqrt(2), f"{FORMULA} + I(age^2)"),
    "interaction": (lambda age, dose: age * dose, f"{FORMULA} + age:dose"),
    "wave": (
        lambda age, dose: 2 * np.cos(1.5 * age) * np.sin(dose),
        f"{FORMULA} + I(cos(1.5 * age) * sin(dose))",
    ),
    "ripple": (
        lambda age, dose: np.sqrt(2) * np.sin(3 * (age + dose)),
        f"{FORMULA} + I(sin(3 * (age + dose)))",
    ),
}


def _errors(table: pd.DataFrame, real: np.ndarray) -> dict[str, float]:
    """`real` marks the rows with an effect. Clusters decide the family-wise error where given."""
    family_wise = table.get("pvalue_tfce", table["pvalue_fwer"]) <= ALPHA
    discovered = table["pvalue_fdr"] <= ALPHA
    rates = {
        "family-wise error": family_wise[~real].any(),
        "false discovery rate": discovered[~real].sum() / max(discovered.sum(), 1),
        "as typed": np.nan,
    }
    return rates | ({"found": family_wise[real].all()} if real.any() else {})


def _rates(analyse: partial, formula: str, real: np.ndarray, right: str | None = None) -> Outcomes:
    """The formula as typed erred where a null row is significant, or was explained."""
    table = analyse(formula=formula).to_frame()
    rates = _errors(table, real)
    rates["as typed"] = table["status"][~real].isin(["significant", "survives", "explained"]).any()
    if right and real.any():
        best = _errors(analyse(formula=right, correct=False).to_frame(), real)["found"]
        rates |= {"found by the right formula": best, MARGIN: rates["found"] - 0.9 * best}
    return rates


def _cohort(shape: str, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    age, dose, signal, noise = rng.normal(size=(4, ROWS))
    shared = SHAPES[shape][0](age, dose)
    y = age + 0.7 * shared + 0.5 * signal + noise
    return pd.DataFrame({"y": y, "age": age, "dose": dose}), age + shared, signal


def screened(shape: str, kind: str, rng: np.random.Generator) -> Outcomes:
    """One column is real, and twenty follow only the confounds."""
    data, confounded, signal = _cohort(shape, rng)
    real = np.arange(21) == 0
    X = rng.normal(size=(ROWS, 21)) + np.where(real, signal[:, None], 0.7 * confounded[:, None])
    options = {"n_resamples": PERMUTATIONS, "rng": rng}
    if kind == "outcomes":
        options["outcomes"] = data[["y"]].to_numpy() + 0.5 * rng.normal(size=X.shape)
    if kind == "clusters":
        X, real = X[:, 1:], real[1:]
        options["adjacency"] = "sequence"
    screen = partial(pc.screen, data=data, predictions=X, **options)
    return _rates(screen, FORMULA, real, SHAPES[shape][1])


def other_fault(fault: str, rng: np.random.Generator) -> Outcomes:
    """All the columns are null."""
    width, family = 50 if fault == "unequal variances" else 12, "gaussian"
    age, noise = rng.normal(size=ROWS), rng.normal(size=(ROWS, width + 1))
    data = pd.DataFrame({"age": age})
    if fault == "unequal variances":
        noise *= np.exp(0.5 * age)[:, None]
    if fault == "unnamed families":
        data["family"] = np.arange(ROWS) // 5
        noise += rng.normal(size=(ROWS // 5, width + 1))[data["family"]]
    data["y"] = age + noise[:, 0]
    if fault == "overdispersion":
        data["y"], family = rng.poisson(np.exp(1 + 0.3 * age + 0.7 * noise[:, 0])), "poisson"
    options = {"family": family, "n_resamples": PERMUTATIONS, "rng": rng}
    screen = partial(pc.screen, data=data, predictions=noise[:, 1:] + age[:, None], **options)
    rates = dict(_rates(screen, "y ~ pred + age", np.zeros(width, bool)))
    # Permutations withstand two of these faults, so this is the formula's false discovery rate.
    typed = screen(formula="y ~ pred + age", n_resamples=0, correct=False).to_frame()
    return rates | {"as typed": (typed["pvalue_fdr"] <= ALPHA).any()}


def mapped(shape: str, kind: str, rng: np.random.Generator) -> Outcomes:
    """Ten regions of four features follow only the confounds, unless the first is real."""
    data, confounded, signal = _cohort(shape, rng)
    labels, real = np.arange(40) // 4, (np.arange(10) == 0) & (kind == "one real")
    X = rng.normal(size=(ROWS, 40))
    X += np.where(real[labels], signal[:, None], 0.7 * confounded[:, None])
    options = {"data": data, "n_resamples": PERMUTATIONS, "rng": rng}
    if kind == "searchlight":
        spheres = partial(pc.regions.searchlight, X, np.arange(40), radius=1, **options)
        return _rates(spheres, FORMULA, np.zeros(40, bool))
    return _rates(partial(pc.regions.roi, X, labels, **options), FORMULA, real, SHAPES[shape][1])


def cortex(abide: pd.DataFrame, kind: str, rng: np.random.Generator) -> Outcomes:
    """The outcome follows a curve in age alone. The thicknesses of 400 people are real."""
    people = abide.iloc[rng.choice(len(abide), 400, replace=False)]
    X = people.iloc[:, -62:].to_numpy()
    curve = np.log(people["AGE_AT_SCAN"].to_numpy() / 15) ** 2
    data = {"age": people["AGE_AT_SCAN"].to_numpy(), "y": curve / curve.std()}
    data["y"] += rng.normal(size=len(X))
    options = {"data": data, "n_resamples": PERMUTATIONS, "rng": rng}
    analyse = partial(pc.screen, predictions=X, **options)
    if kind == "roi":
        analyse = partial(pc.regions.roi, X, np.arange(62), **options)
    return _rates(analyse, "y ~ pred + age", np.zeros(62, bool))


def cells(abide: Path | None) -> list[Cell]:
    screens = [(shape, "columns", 400) for shape in ("right formula", "curve")]
    screens += [
        ("interaction", "columns", 200),
        ("wave", "columns", 200),
        ("ripple", "columns", 200),
    ]
    screens += [("curve", "outcomes", 1000), ("curve", "clusters", 200)]
    maps = [("right formula", "one real", 100), ("curve", "none real", 400)]
    maps += [("curve", "one real", 400), ("curve", "searchlight", 200)]
    faults = {"unequal variances": 400, "overdispersion": 200, "unnamed families": 200}
    settings = [
        *((f"screen of {y}: {x}", partial(screened, x, y), runs) for x, y, runs in screens),
        *((f"screen: {x}", partial(other_fault, x), runs) for x, runs in faults.items()),
        *((f"regions, {y}: {x}", partial(mapped, x, y), runs) for x, y, runs in maps),
    ]
    if abide:
        table = pd.read_csv(abide)
        table = table.dropna(subset=table.columns[-62:])
        for kind, runs in (("screen", 200), ("roi", 100)):
            settings.append((f"ABIDE, {kind}: curve", partial(cortex, table, kind), runs))
    level = {"family-wise error": LEVEL, "false discovery rate": LEVEL}
    with_real = ("of columns", "of outcomes", ", one real")
    return [
        Cell(
            "many",
            name,
            simulate,
            runs,
            level | {MARGIN: (0, 1)} if any(x in name for x in with_real) else level,
        )
        for name, simulate, runs in settings
    ]
