"""These are real data to try the package on. Nothing is downloaded."""

import pandas as _pd

__all__ = ["load_diabetes"]


def load_diabetes(*, predictions: bool = True) -> _pd.DataFrame:
    """Load the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004).

    The data come with scikit-learn. The outcome is ``progression``, a year after baseline. ``age``,
    ``sex``, ``bmi`` and ``bp`` (blood pressure) describe the patient, and ``s1`` to ``s6`` are
    blood measures.

    :param predictions: if true, a ridge regression on the blood measures is trained on every other
        patient, and the remaining 221 are returned with its prediction, ``pred``. If false, all 442
        are returned without one.
    :returns: a data frame with a row for each patient.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data[["progression", "pred", "age", "bmi"]].head(2).round(1)
       progression   pred   age   bmi
    0         75.0   67.0  48.0  21.6
    1        206.0  192.2  24.0  25.3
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
