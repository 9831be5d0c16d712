"""Two large random intercepts are refused before any column is made."""

import numpy as np
import pandas as pd
import pytest

import predconf as pc


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40_000, 2)), columns=["y", "pred"])
    student, teacher = rng.integers([2_000, 1_000], size=(len(data), 2)).T
    return data.assign(s=student, d=teacher, pair=student // 2)


@pytest.mark.parametrize(
    ("terms", "advice"),
    [("(1|s) + (1|d)", r'groups=\["s", "d"\]'), ("(1|s) + (1|pair)", 'groups="pair"')],
)
def test_the_refusal_names_the_groups_to_use(ratings, terms, advice):
    with pytest.raises(pc.PredconfError, match=advice):
        pc.ols(f"y ~ pred + {terms}", ratings).fit()
