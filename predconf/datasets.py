"""Real data to try the package on. Nothing is downloaded."""

import pandas as _pd

__all__ = ["load_diabetes"]


def load_diabetes(*, predictions: bool = True) -> _pd.DataFrame:
    """The diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn.

    The outcome is ``progression``, a year after baseline. ``age``, ``sex``, ``bmi`` and ``bp``
    describe the patient, and ``s1`` to ``s6`` are blood measures.

    :param predictions: if true, a ridge regression on the blood measures is trained on every
        other patient, and the remaining 221 are returned with its prediction, ``pred``.
        If false, all 442 are returned without one.
    """
    from sklearn import datasets
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    data = datasets.load_diabetes(as_frame=True, scaled=False).frame
    data = data.rename(columns={"target": "progression"})
    data["sex"] = data["sex"].astype(int).astype("category")
    if not predictions:
        return data
    blood = [f"s{number}" for number in range(1, 7)]
    train, test = data.iloc[::2], data.iloc[1::2]
    model = make_pipeline(StandardScaler(), Ridge()).fit(train[blood], train["progression"])
    return test.assign(pred=model.predict(test[blood])).reset_index(drop=True)
