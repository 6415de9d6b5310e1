"""The figures under Speed in fits.md: python docs/measure_fits.py [batch] [summary]"""

import resource
import sys
import time

import numpy as np

import ppl
from ppl.results.layout import Layout, Monitor

MODEL = """model {
  for (j in 1:8) {
    theta[j] ~ dnorm(mu, precision)
    for (i in 1:5) { y[j, i] ~ dnorm(theta[j], tau) }
  }
  mu ~ dnorm(0, 0.01)
  precision ~ dgamma(2, 2)
  tau ~ dgamma(2, 2)
}"""


def timed(name, action):
    def cpu():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.perf_counter(), cpu()
    result = action()
    print(f"{name}: {time.perf_counter() - began:.1f} s, {cpu() - used:.1f} s of CPU")
    return result


def batch():
    model, rng = ppl.Model(MODEL), np.random.default_rng(1)
    datasets = [{"y": rng.normal(size=(8, 1)) + rng.normal(size=(8, 5))} for _ in range(1000)]
    fits = timed("1,000 fits", lambda: model.sample_many(datasets, seed=1, cores=2))
    print(sum(fit.converged for fit in fits), "converged")


def summary():
    import arviz

    values = np.random.default_rng(1).normal(size=(4, 1000, 10_000))
    draws = ppl.Draws(Layout((Monitor.whole("x", 10_000),)), values)
    timed("ppl", lambda: draws.summary().to_dataframe())
    timed("ArviZ", lambda: arviz.summary({"x": values}))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"batch": batch, "summary": summary}[name]()
