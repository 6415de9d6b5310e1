"""How ppl scales. Needs Linux.

python benchmarks/scale.py growth [KIND...]   every step at a usual size, and 10 and 100 times that
python benchmarks/scale.py million [ROWS]     a logistic mixed model, with default settings
python benchmarks/scale.py cores              four long chains on one core, and on two
python benchmarks/scale.py many [FITS]        small fits through sample_many, on two cores
python benchmarks/scale.py summary            10,000 scalars, against arviz.summary
"""

import ctypes
import gc
import os
import re
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from ppl.cli.process import tune

tune()  # as the command line does, before NumPy is imported

import numpy as np  # noqa: E402

import ppl  # noqa: E402
from ppl.results.layout import Layout, Monitor  # noqa: E402

MOST_GROWTH = 13  # for ten times the data
LEAST_SECONDS, LEAST_MEGABYTES = 0.02, 5  # below which growth is noise


def logistic(rows, groups=20):
    text = """model {
      for (i in 1:length(y)) {
        y[i] ~ dbern(p[i])
        logit(p[i]) <- alpha + inprod(x[i, ], beta) + u[group[i]]
      }
      for (j in 1:max(group)) { u[j] ~ dnorm(0, 1 / sigma^2) }
      for (k in 1:3) { beta[k] ~ dnorm(0, 0.01) }
      alpha ~ dnorm(0, 0.01)
      sigma ~ dunif(0, 10)
    }"""
    rng = np.random.default_rng(1)
    x, group = rng.normal(size=(rows, 3)), rng.integers(groups, size=rows)
    odds = np.exp(-0.5 + x @ [0.5, -0.3, 0.1] + rng.normal(0, 0.7, groups)[group])
    y = rng.random(rows) < odds / (1 + odds)
    return text, {"x": x, "group": group + 1, "y": y.astype(float)}, {}


def varying_slopes(groups):
    text = """model {
      for (i in 1:length(y)) { y[i] ~ dnorm(a[group[i]] + b[group[i]] * x[i], tau) }
      for (j in 1:max(group)) {
        a[j] ~ dnorm(mu.a, tau.a)
        b[j] ~ dnorm(mu.b, tau.b)
      }
      mu.a ~ dnorm(0, 1.0E-4)
      mu.b ~ dnorm(0, 1.0E-4)
      tau ~ dgamma(0.01, 0.01)
      tau.a ~ dgamma(0.01, 0.01)
      tau.b ~ dgamma(0.01, 0.01)
    }"""
    rng = np.random.default_rng(1)
    group, x = np.arange(groups).repeat(10), rng.normal(size=10 * groups)
    a, b = rng.normal([[1], [-2]], 0.5, (2, groups))
    data = {"group": group + 1, "x": x, "y": rng.normal(a[group] + b[group] * x)}
    return text, data, {"monitor": "mu.a,mu.b,tau,tau.a,tau.b"}


def volatility(length):
    text = """model {
      h[1] ~ dnorm(mu, tau * (1 - phi^2))
      for (t in 2:length(y)) { h[t] ~ dnorm(mu + phi * (h[t - 1] - mu), tau) }
      for (t in 1:length(y)) { y[t] ~ dnorm(0, exp(-h[t])) }
      mu ~ dnorm(0, 0.1)
      phi ~ dunif(0, 1)
      tau ~ dgamma(2, 0.2)
    }"""
    rng, h = np.random.default_rng(1), np.zeros(length)
    for t in range(1, length):
        h[t] = rng.normal(0.9 * h[t - 1], 0.3)
    return text, {"y": rng.normal(0, np.exp(h / 2))}, {}


def normal_means(scalars):
    text = """model {
      for (j in 1:length(y)) {
        theta[j] ~ dnorm(mu, 1)
        y[j] ~ dnorm(theta[j], 4)
      }
      mu ~ dnorm(0, 0.01)
    }"""
    options = {"monitor": "theta,mu", "chains": 4, "draws": 1000}
    return text, {"y": np.random.default_rng(1).normal(size=scalars)}, options


def written_out(statements):
    """A hierarchy with no loop, as a program that generates models writes it."""
    count = statements // 2
    lines = [f"a{k} ~ dnorm(mu, tau)\ny{k} ~ dnorm(a{k}, 4)" for k in range(count)]
    text = "\n".join(["model {", *lines, "mu ~ dnorm(0, 0.01)", "tau ~ dgamma(1, 1)", "}"])
    values = np.random.default_rng(1).normal(1, 1.2, count)
    return text, {f"y{k}": y for k, y in enumerate(values)}, {}


#: What grows, the model that it grows in, and its usual size.
KINDS = {
    "rows": (logistic, 1000),
    "groups": (varying_slopes, 100),
    "series": (volatility, 300),
    "scalars": (normal_means, 100),
    "statements": (written_out, 200),
}


def cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@contextmanager
def measured(figures, name):
    """Record a block's CPU seconds, and the most memory that it adds."""
    gc.collect()  # or this block would pay for, and gain the room of, an earlier one's garbage
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    held, used = megabytes("VmRSS"), cpu_seconds()
    yield
    figures[name] = cpu_seconds() - used, megabytes("VmHWM") - held


@contextmanager
def timed(name):
    began, used = time.perf_counter(), cpu_seconds()
    yield
    print(f"{name}: {time.perf_counter() - began:.1f} s, {cpu_seconds() - used:.1f} s of CPU")


def steps(kind, size):
    """The figures of each step. `sample` and `resume` include those from `bind` to `start`."""
    from ppl.data import load, write
    from ppl.jit import link
    from ppl.run.build import CompiledModel
    from ppl.run.loop import start_chains
    from ppl.run.names import monitors_in

    for module in ("h5py", "ppl.jit.frontend", "ppl.analysis.likelihood", "ppl.analysis.report"):
        import_module(module)
    warnings.simplefilter("ignore")
    text, data, options = KINDS[kind][0](size)
    options = {"chains": 2, "warmup": 40, "draws": 100, "seed": 1, "cores": 1} | options
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "data.json", data)
        with measured(figures, "read data"):
            load(folder / "data.json")
        with measured(figures, "parse"):
            model = ppl.Model(f"{text} # {name}")  # a text that the cache does not hold
        with measured(figures, "check"):
            model.check(data)
        job = model._job(data, **options)
        with measured(figures, "bind"):
            graph = job.problem.bind()
        with measured(figures, "plan"):
            compiled = CompiledModel(graph, job.choices, monitors_in(job.monitor), [])
        with measured(figures, "explain"):
            compiled.explain()
        with measured(figures, "compile"), patch.dict(os.environ, PPL_CACHE_DIR=name):
            link(*compiled.code)
        with measured(figures, "start"):
            start_chains(compiled, job.settings)
        del graph, compiled
        with measured(figures, "sample"):
            fit = model.sample(data, **options)
        with measured(figures, "save"):
            fit.save(folder / "fit.nc")
        with measured(figures, "load"):
            fit = ppl.load(folder / "fit.nc")
        with measured(figures, "resume"):
            fit.resume(fit.draws + 20, cores=1)
        with measured(figures, "summary"):
            fit.summary().to_csv()
        scalar = next(monitor.name for monitor in fit.layout.monitors if not monitor.shape)
        with measured(figures, "condition"):
            fit.probability(f"{scalar} > 0")
        with measured(figures, "recover"):
            fit.recover("deviance")
        with measured(figures, "export"):
            fit.save(folder / "draws.npz")
            first = ppl.Draws(fit.layout, fit.matrix[:, :100])  # text is slow to write
            first.save(folder / "draws.csv")
        with measured(figures, "compare"):
            str(ppl.compare([fit]))
        with measured(figures, "predict"):
            fit.predict()
        with measured(figures, "simulate"):
            model.simulate(data, draws=100, seed=1)
        with measured(figures, "gradient"):
            density = model.log_density(data)
            density(density.start)
        with measured(figures, "report"):
            fit.report(folder / "report.html")
    return figures


def growth(*kinds):
    """A table for each kind. * marks a figure that grew more than 13 times.

    Each figure is the lesser of two runs, since a busy machine only ever adds to one.
    """
    for kind in kinds or KINDS:
        sizes = [KINDS[kind][1] * factor for factor in (1, 10, 100)]
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            pool.submit(steps, kind, sizes[0]).result()  # fills the cache
            runs = list(pool.map(steps, [kind] * 2 * len(sizes), 2 * sizes))
        heads = "".join(f"{size:>9,}" for size in sizes) + "   growth"
        print(f"\n{'':10}{'CPU seconds':>27}{'added MB':>36}\n{kind:10}{heads}{heads}")
        for step in runs[0]:
            seconds, memory = np.minimum(*np.split(np.array([run[step] for run in runs]), 2)).T
            cells = _cells(seconds, LEAST_SECONDS, 3) + _cells(memory, LEAST_MEGABYTES, 0)
            print(f"{step:10}{cells}", flush=True)


def _cells(values, least, digits):
    worst = max(after / max(before, least) for before, after in pairwise(values))
    figures = "".join(f"{value:9.{digits}f}" for value in values)
    return f"{figures}{worst:8.1f}{'*' if worst > MOST_GROWTH else ' '}"


def million(rows="1e6"):
    text, data, _ = logistic(int(float(rows)), int(float(rows)) // 100)
    with tempfile.TemporaryDirectory() as folder, timed("sample"):
        fit = ppl.Model(text).sample(data, seed=1, cores=2, out=Path(folder, "fit.nc"))
    print(f"{fit}\npeak memory: {megabytes('VmHWM'):,.0f} MB")


def cores():
    for text, data, _, draws in ((*volatility(1000), 40_000), (*varying_slopes(100), 3_000_000)):
        model, seconds, cpu = ppl.Model(text), [], []
        options = {"seed": 1, "monitor": "tau", "draws": draws}
        model.sample(data, seed=1)  # compiles it
        for count in (1, 2):
            began, used = time.perf_counter(), time.process_time()
            model.sample(data, cores=count, **options)
            seconds.append(time.perf_counter() - began)
            cpu.append(time.process_time() - used)
        one, two = seconds
        print(f"{draws:,} draws: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f} x")
        print(f"  {cpu[1] / two:.2f} cores busy, each at {cpu[0] / cpu[1]:.0%} of one's pace alone")


def many(count="1000"):
    model = ppl.Model("""model {
      for (j in 1:8) {
        theta[j] ~ dnorm(mu, precision)
        for (i in 1:5) { y[j, i] ~ dnorm(theta[j], tau) }
      }
      mu ~ dnorm(0, 0.01)
      precision ~ dgamma(2, 2)
      tau ~ dgamma(2, 2)
    }""")
    rng = np.random.default_rng(1)
    datasets = [{"y": rng.normal(rng.normal(size=(8, 1)), 1, (8, 5))} for _ in range(int(count))]
    with timed(f"{len(datasets):,} fits"):
        fits = model.sample_many(datasets, seed=1, cores=2)
    print(sum(fit.converged for fit in fits), "converged")


def summary():
    import arviz

    values = np.random.default_rng(1).normal(size=(4, 1000, 10_000))
    with timed("ppl"):
        ppl.Draws(Layout((Monitor.whole("x", 10_000),)), values).summary().to_dataframe()
    with timed("ArviZ"):
        arviz.summary({"x": values})


if __name__ == "__main__":
    commands = {command.__name__: command for command in (growth, million, cores, many, summary)}
    name, *arguments = sys.argv[1:] or [""]
    if name not in commands:
        sys.exit(__doc__)
    commands[name](*arguments)
