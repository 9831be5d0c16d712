"""Stores PySensemakr's answers for clinical.csv. Run it in this folder, with pandas 2."""

import json
from pathlib import Path

import pandas as pd
import sensemakr
import statsmodels.formula.api as smf

model = smf.ols("y ~ pred + age + w + site", pd.read_csv("clinical.csv")).fit()
answers = {
    "value": float(sensemakr.robustness_value(model, "pred", alpha=1 - 1e-12).iloc[0]),
    "value_alpha": float(sensemakr.robustness_value(model, "pred", alpha=0.05).iloc[0]),
}
for name in ("age", "w"):
    bounds = sensemakr.ovb_bounds(model, "pred", benchmark_covariates=name, kd=[1, 2, 3])
    answers[name] = bounds.select_dtypes("number").to_dict("list")
Path("sensemakr.json").write_text(json.dumps(answers) + "\n")
