import numpy as np
import pytest

import predconf as pc
from predconf._fit import reml


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(("rows", "columns"), [(200, 1), (200, 2), (20, 1)])
def test_one_decomposition_finds_the_general_optimisers_smoothing(family, rows, columns):
    data, rng = pc.simulate.situation("smooth", family=family, rng=0), np.random.default_rng(0)
    whole = pc.glm("y ~ pred + s(age) + site", data, family=family).fit()._analysis.first.baseline
    fold = whole.on_rows(np.arange(rows))
    noise = rng.normal(size=(30, columns, rows)) * 10 ** rng.uniform(-3, 0.5, (30, 1, 1))
    responses, gram = data["pred"].to_numpy()[:rows] + noise, fold.solver.gram

    weighted, low = gram.weigh(responses), reml._bounds(gram)[0]
    total = np.vecdot(weighted, responses).sum(axis=1)
    criterion = reml.Criterion(
        gram, gram.space.project(weighted), total, np.ones(columns), columns, False
    )
    general = reml._minimize(
        criterion, reml._grid_start(criterion, low, fold._ceiling), low, fold._ceiling
    )
    assert reml.smoothing_for(gram, responses, fold._ceiling) == pytest.approx(general, abs=1e-4)
