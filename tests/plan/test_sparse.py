"""Sums without their zero terms give the density of the whole sums."""

import numpy as np
import pytest

import ppl

RNG = np.random.default_rng(1)
DUMMIES = np.eye(10)[np.arange(40) % 10]
DESIGNS = {
    "dummies": DUMMIES,
    "a row with none": DUMMIES * (np.arange(40) != 7)[:, None],
    "ragged": RNG.normal(size=(40, 10)) * (RNG.random((40, 10)) < 0.2),
    "dense": RNG.normal(size=(40, 10)),
}
MODEL = """model {{ for (j in 1:10) {{ u[j] ~ dnorm(0, 1) }} e <- Z %*% u
  for (i in 1:40) {{ y[i] ~ dpois(exp({})) }} }}""".format


@pytest.mark.parametrize("predictor", ["inprod(Z[i, ], u[])", "inprod(u, Z[i, ])", "e[i]"])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_density_and_its_gradient_are_those_of_the_whole_sum(design, predictor):
    model, z, y = ppl.Model(MODEL(predictor)), DESIGNS[design], np.arange(40) % 3
    data = {"Z": z, "y": y}
    assert ("skip the terms" in model.explain(data)) == (design != "dense")
    density, gaps = model.log_density(data), []
    for u in RNG.normal(0, 0.3, (2, 10)):
        value, gradient = density(u)
        gaps.append(value - (y @ z @ u - np.exp(z @ u).sum() - u @ u / 2))
        np.testing.assert_allclose(gradient, (y - np.exp(z @ u)) @ z - u, atol=1e-10)
    assert np.ptp(gaps) < 1e-10
