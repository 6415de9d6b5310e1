"""Time and memory to bind and plan a hierarchical regression: python benchmarks/scale.py ROWS."""

import resource
import sys
import time

import numpy as np

import ppl

MODEL = """
model {
  for (i in 1:length(y)) {
    mu[i] <- a[group[i]] + b[group[i]] * x[i]
    y[i] ~ dnorm(mu[i], tau)
  }
  for (j in 1:groups) {
    a[j] ~ dnorm(mu.a, tau.a)
    b[j] ~ dnorm(mu.b, tau.b)
  }
  mu.a ~ dnorm(0, 1.0E-4)
  mu.b ~ dnorm(0, 1.0E-4)
  tau ~ dgamma(0.01, 0.01)
  tau.a ~ dgamma(0.01, 0.01)
  tau.b ~ dgamma(0.01, 0.01)
}
"""


def simulate(rows: int) -> dict:
    rng, groups = np.random.default_rng(1), rows // 100
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    a, b = rng.normal([[1], [-2]], 0.5, (2, groups))
    return {"groups": groups, "group": group + 1, "x": x, "y": rng.normal(a[group] + b[group] * x)}


def source_of(model: ppl.Model, data: dict) -> str:
    return model.explain(data, source=True)


if __name__ == "__main__":
    model, data = ppl.Model(MODEL), simulate(int(float(sys.argv[1])))
    small = source_of(model, simulate(1000))
    for step, run in (("bind", model.check), ("bind and plan", lambda d: source_of(model, d))):
        start = time.process_time()
        result = run(data)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{step}: {time.process_time() - start:.2f} CPU s, peak {peak:.0f} MB")
    print("the source is", "the same as" if result == small else "not", "that of 1,000 rows")
