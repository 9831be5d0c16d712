"""The original data in a stack of imputations are found, however they are marked."""

import numpy as np
import pandas as pd
import pytest

import predconf as pc


@pytest.mark.parametrize(("label", "gaps"), [("Original data", "age"), ("0", "feature")])
def test_the_original_data_are_left_out(label, gaps):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 4)), columns=["y", "pred", "age", "feature"])
    each = [data.assign(pred=data["pred"] + rng.normal(size=60) / 5, m=m) for m in "123"]
    original = data.assign(m=label, **{gaps: data[gaps].mask(data.index < 9)})
    stack = pd.concat([original, *each], ignore_index=True)
    pooled = pc.pool(pc.ols("y ~ pred + age", x).fit() for x in each)
    results = pc.ols("y ~ pred + age", stack).fit(imputations="m")
    assert results.test().pvalue == pytest.approx(pooled.test().pvalue)
