"""Shapes that a search from a broad kernel, or a check of unpenalised residuals, would miss."""

import numpy as np
import pandas as pd

import predconf as pc
from predconf._analyses.checks.shape_sample import prediction_residuals


def test_a_ripple_among_three_confounds_is_not_a_finding():
    passed = 0
    for seed in range(20):
        a, b, c, own, noise = np.random.default_rng(seed).normal(size=(5, 500))
        shared = np.sin(2 * (a + b + c))
        data = pd.DataFrame({"a": a, "b": b, "c": c, "y": shared + noise, "pred": shared + own})
        results = pc.ols("y ~ pred + a + b + c", data).fit()
        assert results.test("formula").pvalue < 0.05
        passed += results.pvalue <= 0.05
    assert passed <= 3  # at a rate of 5%, more has a chance of 1.6%


def test_shapes_are_sought_in_what_a_shrunken_multinomial_smooth_leaves():
    """The outcome is linear in age, so its smooth shrinks and leaves the prediction's wiggle."""
    rng = np.random.default_rng(0)
    age, own = rng.normal(size=(2, 400))
    data = pd.DataFrame({"age": age, "pred": np.sin(3 * age) + own / 2})
    data["y"] = (np.outer(age, [-1, 0, 1]) + rng.gumbel(size=(400, 3))).argmax(axis=1)
    results = pc.glm("y ~ pred + s(age)", data, family="multinomial").fit(correct=False)
    residuals = prediction_residuals(results._analysis.first)[0][0]
    beyond_a_line = data["pred"] - np.polyval(np.polyfit(age, data["pred"], 1), age)
    assert np.corrcoef(residuals, beyond_a_line)[0, 1] > 0.95
