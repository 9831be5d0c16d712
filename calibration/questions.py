"""The follow-up analyses: screen, compare, by and bias_test."""

from functools import partial

import numpy as np

import predconf as pc
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes
from calibration.fixed import PERMUTATIONS, fit

COLUMNS = 50


def screened(name: str, family: str, effect: float, rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation(name, family=family, effect=effect, rng=rng)
    noise = rng.normal(size=(len(data), 10 if name == "families" else COLUMNS))
    if name == "unequal_variance":
        noise *= np.array([0.5, 1, 1, 3])[data["site"].cat.codes, None]
    if name == "skewed":
        noise = np.exp(noise)
    if name == "families":
        noise += rng.normal(size=noise.shape)[data["family"]]
    columns = noise + 0.03 * data[["age"]].to_numpy()
    columns[:, 0] = data["pred"]
    options = {"family": family, "groups": data.attrs["groups"], "n_resamples": PERMUTATIONS}
    table = pc.screen(
        data.attrs["formula"], data, columns, rng=rng, correct=False, **options
    ).to_frame()
    found = table["pvalue_fwer"] <= ALPHA
    return {"rejected": found.iloc[0] if effect else found.any()}


def compared(own: tuple[float, ...], family: str, rng: np.random.Generator) -> Outcomes:
    """Three predictions of one signal. `own` is how much of it each holds."""
    data = pc.simulate.situation("plain", 300, rng=rng)
    signal = rng.normal(size=len(data))
    columns = (
        data[["pred"]].to_numpy() / 2 + np.outer(signal, own) + rng.normal(size=(len(data), 3))
    )
    data["y"] += 0.7 * signal
    if family == "binomial":
        data["y"] = data["y"] + rng.logistic(size=len(data)) / 2 > 0
    results = pc.compare(
        data.attrs["formula"], data, columns, family=family, n_resamples=199, rng=rng
    )
    return {"rejected": (results.differences["pvalue_fwer"] <= ALPHA).any()}


def redundant(weight: float, rng: np.random.Generator) -> Outcomes:
    """The second prediction is a noisy copy of the first, and adds `weight` of its own."""
    data = pc.simulate.situation("smooth", effect=0.4, rng=rng)
    own = rng.normal(size=len(data))
    data["copy"], data["y"] = data["pred"] + 0.2 * own, data["y"] + weight * own
    results = pc.compare(data.attrs["formula"], data, ["pred", "copy"], n_resamples=19, rng=rng)
    return {"rejected": results.to_frame().loc["copy", "pvalue_unique"] <= ALPHA}


def by_site(name: str, family: str, sites: int, extra: float, rng: np.random.Generator) -> Outcomes:
    data = pc.simulate.situation(name, 240, family=family, effect=0.3, rng=rng)
    if sites != 4:
        data["site"] = data["site"].cat.codes + 4 * rng.integers(sites // 4, size=len(data))
    if extra:
        data["y"] += extra * data["pred"] * (data["site"] == "site1")
    results = fit(data, "y ~ pred + age + sex + C(site)").by("site")
    return {"rejected": results.heterogeneity.pvalue <= ALPHA}


def biased(kind: str, bias: float, rng: np.random.Generator) -> Outcomes:
    """Confounds and prediction both follow the outcome, and meet only through `bias`."""
    n = 200
    y, (own, noise) = rng.normal(size=n), rng.normal(size=(2, n))
    family = np.arange(n) // 4
    if kind == "binary outcome":
        y = 1.0 * (y > 0.5)
    if kind == "families":
        own, noise = (np.array([own, noise]) + rng.normal(size=(2, n))[:, family]) / np.sqrt(2)
    curve = y if kind in ("linear", "families") else 2 * np.tanh(3 * y) + y**2
    spread = np.exp(y / 2) if kind in ("nonlinear, unequal variance", "binary outcome") else 1.0
    data = {
        "y": y,
        "age": curve + spread * own,
        "site": np.array(list("abcd"))[np.digitize(y + rng.normal(size=n), [-1, 0, 1])],
        "pred": curve + spread * (noise + bias * own),
    }
    results = pc.ols("y ~ pred + age + site", data).fit(
        groups=family if kind == "families" else None
    )
    test = results.bias_test(PERMUTATIONS, rng=rng)
    return {
        "rejected": test.pvalue <= ALPHA,
        "any term": (test.to_frame()["pvalue_holm"] <= ALPHA).any(),
    }


def cells() -> list[Cell]:
    nulls = {
        "screen, plain": partial(screened, "plain", "gaussian", 0),
        "screen, unequal variance": partial(screened, "unequal_variance", "gaussian", 0),
        "screen, skewed": partial(screened, "skewed", "gaussian", 0),
        "screen, binomial": partial(screened, "plain", "binomial", 0),
        "screen, near separation": partial(screened, "near_separation", "binomial", 0),
        "screen, families": partial(screened, "families", "gaussian", 0),
        "compare, equally good": partial(compared, (1, 1, 1), "gaussian"),
        "compare, equally good, binomial": partial(compared, (1, 1, 1), "binomial"),
        "compare, all useless": partial(compared, (0, 0, 0), "gaussian"),
        "compare, increment of a noisy copy": partial(redundant, 0),
        "by, unequal variance": partial(by_site, "unequal_variance", "gaussian", 4, 0),
        "by, 12 sites of 20 rows": partial(by_site, "plain", "gaussian", 12, 0),
        "by, binomial": partial(by_site, "plain", "binomial", 4, 0),
    }
    kinds = ("linear", "nonlinear", "nonlinear, unequal variance", "binary outcome", "families")
    powers = {
        "screen": partial(screened, "plain", "gaussian", 0.3),
        "compare, one better": partial(compared, (1.5, 0.9, 0.9), "gaussian"),
        "compare, increment over the other": partial(redundant, 0.25),
        "by, one site steeper": partial(by_site, "plain", "gaussian", 4, 0.5),
        "bias_test": partial(biased, "nonlinear", 0.3),
    }
    both = {"rejected": AT_MOST, "any term": AT_MOST}
    return [
        *(Cell("questions", x, y, targets={"rejected": AT_MOST}) for x, y in nulls.items()),
        *(Cell("questions", f"bias_test, {x}", partial(biased, x, 0), targets=both) for x in kinds),
        *(Cell("questions-power", x, y, 500) for x, y in powers.items()),
    ]
