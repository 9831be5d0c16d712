"""Results whose checks fail, made only with what the release of format 2 has.

``flagged-2.pickle.gz`` holds them as that release stored them, each with its p-value of then. It
was made by running this file with the release first on the path.
"""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import predconf as pc
from predconf._storage import FORMAT

FORMULA, ROWS = "y ~ pred + age + dose", 160


def null_tables():
    """In each table the prediction adds nothing, although the formula finds that it does."""
    rng = np.random.default_rng(0)
    age, dose, noise, own = rng.normal(size=(4, ROWS))
    kin, fold = np.arange(ROWS) % 20, np.arange(ROWS) % 7
    of_kin = np.linspace(-2, 2, 20)
    first, second = (x[kin] for x in (of_kin, 0.4 * of_kin + 1.2 * np.cos(7 * of_kin**2)))
    bump, far = 6 * np.exp(-(age**2) - dose**2), 14.0 * (np.arange(ROWS) == 5)

    def table(y, pred, **unused):
        return pd.DataFrame({"y": y, "pred": pred, "age": age, "dose": dose, **unused}).round(4)

    families = table(first + noise / 2, second + own / 2, kin=kin)
    months = np.argsort(np.argsort(noise))
    walks = np.cumsum(rng.normal(size=(2, ROWS)), axis=1)
    return {
        "grouping": families,
        "grouping in the index": families.set_index("kin"),
        "grouping and folds": families.assign(fold=kin % 5),
        "time": table(*walks[:, months], month=months),
        "order of the rows": table(*walks),
        "folds": table(noise, own + 0.25 * noise, fold=fold),
        "imputations": pd.concat(
            [table(noise, own + 0.15 * noise, imputation=m) for m in range(1, 6)], ignore_index=True
        ),
        "curve": table(age**2 + noise, age**2 + own),
        "shape": table(bump + noise, bump + own),
        "influential row": table(noise + far, own - far),
        "unequal variances": table(noise * np.exp(age), (own + 0.25 * noise) * np.exp(age)),
    }


def flagged_results():
    return {name: pc.ols(FORMULA, data).fit() for name, data in null_tables().items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.PredconfWarning)
    stored = {
        name: (pickle.dumps(results, protocol=4), float(results.test("t").pvalue))
        for name, results in flagged_results().items()
    }
    target = Path(__file__).with_name(f"flagged-{FORMAT}.pickle.gz")
    target.write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))
