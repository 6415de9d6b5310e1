"""Small models that the tests share, so that little is compiled."""

import warnings

import numpy as np

import ppl

#: Conjugate: the posterior of (a, b) is normal, and so are its predictions.
LINE = """model {
  for (i in 1:length(y)) { y[i] ~ dnorm(a + b * x[i], 4) }
  a ~ dnorm(0, 0.25)
  b ~ dnorm(0, 0.25)
}"""
X = np.linspace(-1, 2, 12)
LINE_DATA = {"x": X, "y": 1 + 0.5 * X + np.random.default_rng(3).normal(0, 0.5, 12)}

GROUPS = """model {
  for (i in 1:length(y)) { y[i] ~ dnorm(effect[group[i]], tau) }
  for (j in 1:max(group)) { effect[j] ~ dnorm(mu, precision) }
  mu ~ dnorm(0, 0.01)
  tau ~ dgamma(2, 1)
  precision ~ dgamma(2, 1)
  spread <- 1 / sqrt(precision)
  next.effect ~ dnorm(mu, precision)
}"""
LABELS = ["<script>alert(1)</script>", "=1+1", "$\\north", "south"]
GROUP_DATA = {
    "group": LABELS * 5,
    "y": np.tile([0.0, 1, 2, 4], 5) + np.random.default_rng(4).normal(0, 0.7, 20),
}


def quietly(action, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppl.ConvergenceWarning)
        return action(*args, **options)


def sample(text, data, seed=1, **options):
    return quietly(ppl.Model(text).sample, data, seed=seed, **options)


def line_posterior(x, y):
    design = np.c_[np.ones(len(x)), x]
    covariance = np.linalg.inv(0.25 * np.eye(2) + 4 * design.T @ design)
    return covariance @ (4 * design.T @ y), covariance


def line_prediction(x, y, new):
    """The mean and standard deviation of y at each new x."""
    (mean, covariance), design = line_posterior(x, y), np.c_[np.ones(len(new)), new]
    return design @ mean, np.sqrt(0.25 + np.einsum("ij,jk,ik->i", design, covariance, design))
