"""Simulation-based calibration (Talts and others 2018), with the deviance as a test quantity.

Draw the unknowns and then the data from the prior, and fit those data. If the sampler is right,
the drawn value of any quantity is one more draw from its posterior, so its rank is uniform.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.analysis.replay import Replay
from ppl.data import Dataset, Datum
from ppl.errors import ModelError, OptionError
from ppl.expr.ragged import NO_ROWS, join
from ppl.graph import Graph
from ppl.results.calibration import Calibration
from ppl.results.cells import column_names
from ppl.results.layout import Layout
from ppl.run import loop
from ppl.run.job import Job
from ppl.run.monitors import Monitors
from ppl.run.names import monitors_in
from ppl.run.problem import Problem
from ppl.run.settings import Settings

LEAST_REPLICATES, MOST_REPLICATES = 10, 100_000
RANKED = 99  # evenly spaced draws from each fit, so that a rank is one of 100
_FIT = {"chains": 2, "ess": 200, "max_sweeps": 50_000, "cores": 1}


class _Prior:
    """The model with its observations made unknown. Cells that are missing stay missing."""

    def __init__(self, problem: Problem, fitted: Graph) -> None:
        self.outcomes = _outcomes(fitted, problem.data)
        self.data = problem.data
        blank = self._filled(
            {name: np.full(mask.shape, np.nan) for name, mask in self.outcomes.items()}
        )
        try:
            graph = replace(problem, data=blank).bind()
        except ModelError as error:
            message = f"the data cannot be simulated, since without their values {error.message}"
            raise ModelError(
                message, error.where, "give sizes and totals as separate data"
            ) from None
        _require_generative(graph)
        self._cells = {name: variable.cells for name, variable in graph.memory.variables.items()}
        self._replay = Replay(graph, NO_ROWS, join([*self._cells.values()]))

    def _filled(self, values: dict[str, np.ndarray]) -> Dataset:
        data = dict(self.data)
        for name, mask in self.outcomes.items():
            datum = data[name]
            assert isinstance(datum, Datum)
            new = np.where(mask, values[name], datum.values.ravel())
            data[name] = replace(datum, values=new.reshape(datum.values.shape))
        return data

    def draw(self, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], Dataset]:
        """The cells of every variable, and the data that they make."""
        ends = np.cumsum([*map(len, self._cells.values())])
        drawn = np.split(self._replay(np.empty((1, 1, 0)), rng)[0, 0], ends[:-1])
        values = dict(zip(self._cells, drawn, strict=True))
        return values, self._filled(values)


def _outcomes(graph: Graph, data: Dataset) -> dict[str, np.ndarray]:
    """For each variable with observations, a mask of its observed cells."""
    memory = graph.memory
    outcomes: dict[str, np.ndarray] = {}
    for instances in graph.stochastic:
        name, cells = instances.statement.name, instances.cells.items
        variable, datum = memory.variables[name], data.get(name)
        if isinstance(datum, Datum):
            mask = outcomes.setdefault(name, np.zeros(variable.size, bool))
            mask[cells - variable.base] = ~np.isnan(datum.values.ravel()[cells - variable.base])
    return outcomes


def _require_generative(graph: Graph) -> None:
    hint = "calibration draws every node from its prior"
    for nodes in graph.nodes:
        statement, law = nodes.written(0).statement, nodes.law
        name, span = statement.name, statement.span
        if law.has("improper") or not law.can_draw:
            message = (
                f"{name} cannot be simulated, since {law.distribution.name} has no forward draw"
            )
            raise ModelError(message, span, f"{hint}; give it a proper one")
        if nodes.observed:
            message = f"{name} cannot be simulated, since the model computes its observed value"
            raise ModelError(message, span, "compute it beforehand, and give it as data")
        if nodes.censored and not all(value.is_constant for value in (*law.args, *nodes.bounds)):
            message = f"{name} cannot be simulated, since its bounds stand for data"
            raise ModelError(
                message, span, "write censoring with dinterval, and truncation with T(,)"
            )
    for plate in graph.definitions.plates:
        if plate.cut:
            raise ModelError("a model with cut has no posterior to calibrate", plate.span, hint)


def _deviance(graph: Graph, truth: dict[str, np.ndarray], rng: np.random.Generator) -> float:
    """Of the graph's data, at the drawn values."""
    variables = graph.memory.variables
    replay = Replay(graph, join([variables[n].cells for n in truth]), variables["deviance"].cells)
    return replay(np.concatenate([*truth.values()])[None, None], rng).item()


def _rank(draws: np.ndarray, value: float, rng: np.random.Generator) -> float:
    """Values that differ only by rounding are tied."""
    draws = draws[np.linspace(0, len(draws) - 1, RANKED).astype(np.int64)]
    tied = np.isclose(draws, value, rtol=1e-12, atol=0, equal_nan=True)
    return float((draws[~tied] < value).sum() + rng.random() * (tied.sum() + 1)) / (RANKED + 1)


def _quantities(layout: Layout) -> dict[str, tuple[str, int]]:
    """Each column's name, variable and cell."""
    cells = [(monitor.name, int(cell)) for monitor in layout.monitors for cell in monitor.cells]
    return dict(zip(column_names(layout), cells, strict=True))


def calibrate(job: Job, replicates: float) -> Calibration:
    """The data give the sizes, the covariates and the pattern of missing values."""
    if replicates not in range(LEAST_REPLICATES, MOST_REPLICATES + 1):
        limits = f"from {LEAST_REPLICATES} to {MOST_REPLICATES:,}"
        raise OptionError(f"replicates must be a whole number {limits}, not {replicates!r}")
    problem, seed, graph = job.problem, job.problem.seed, job.problem.bind()
    prior = _Prior(problem, graph)
    if isinstance(job.monitor, str):
        names = [job.monitor]
    else:
        names = [one.name for one in Monitors(graph, None).layout.monitors]
    monitor = ",".join(filter(None, [*names, "deviance"]))
    job = replace(job, monitor=monitor, starts=[])
    quantities = _quantities(Monitors(graph, monitors_in(monitor)).layout)
    if not quantities:
        raise ModelError("the model has no unknowns to calibrate")
    rng, ranks, unconverged, errors = np.random.default_rng(seed), [], 0, []
    for _ in range(int(replicates)):
        truth, simulated = prior.draw(rng)
        try:
            compiled = replace(job, problem=replace(problem, data=simulated)).compiled()
            fit = loop.sample(compiled, Settings(int(rng.integers(2**62)), **_FIT))
        except ModelError as error:  # this depends on the data alone, so it biases no rank
            errors.append(error)
            continue
        unconverged += not fit.converged
        if "deviance" not in truth:
            truth["deviance"] = np.array([_deviance(compiled.graph, truth, rng)])
        draws = {name: fit[name].reshape(fit.chains * fit.draws, -1) for name in fit}
        ranks.append(
            [_rank(draws[name][:, k], truth[name][k], rng) for name, k in quantities.values()]
        )
    if len(ranks) < LEAST_REPLICATES:
        message = f"most simulated data sets cannot be fitted; in the first, {errors[0].message}"
        raise ModelError(
            message, errors[0].where, "calibration needs priors that give plausible data"
        )
    return Calibration(tuple(quantities), np.array(ranks), seed, unconverged, len(errors))
