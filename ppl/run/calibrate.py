"""Simulation-based calibration (Talts and others 2018), with the deviance as a test quantity.

Draw the unknowns and then the data from the prior, and fit those data. If the sampler is right,
the drawn value of any quantity is one more draw from its posterior, so its rank is uniform.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ppl.data import Dataset, Datum
from ppl.errors import ModelError, OptionError
from ppl.expr.ragged import join
from ppl.graph import Graph
from ppl.graph.nodes import Nodes
from ppl.jit import Schedule
from ppl.plan.ancestral import ancestral_runs
from ppl.plan.rules.forward import target_of
from ppl.plan.target import Latent, Target
from ppl.results.cells import column_names, listing
from ppl.results.layout import Layout
from ppl.run import loop
from ppl.run.job import Job
from ppl.run.monitors import Monitors
from ppl.run.names import monitors_in
from ppl.run.problem import Problem
from ppl.run.settings import Settings

LEAST_REPLICATES, MOST_REPLICATES = 10, 100_000
RANKED = 99  # evenly spaced draws from each fit, so that a rank is one of 100
FALSE_ALARMS = 0.001  # the chance that a right sampler fails, over all quantities
_FIT = {"chains": 2, "ess": 200, "max_sweeps": 50_000, "cores": 1}
_BINS, _SHOWN = 10, 30


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    names: tuple[str, ...]
    #: (replicate, quantity): the share of draws below the drawn value, ties split at random.
    ranks: np.ndarray
    seed: int
    unconverged: int = 0  # fits, which are ranked like the others
    refused: int = 0  # sets of simulated data that could not be fitted

    @property
    def _scores(self) -> np.ndarray:
        return np.vectorize(NormalDist().inv_cdf)(self.ranks)

    @property
    def bias(self) -> np.ndarray:
        """How far the posterior lies above the drawn value, in its standard deviations."""
        return -self._scores.mean(0)

    @property
    def spread(self) -> np.ndarray:
        """The posterior's standard deviation, as a multiple of what it should be."""
        return 1 / self._scores.std(0, ddof=1)

    @property
    def p_values(self) -> np.ndarray:
        """For each quantity, of the worse of its bias and its spread."""
        from scipy.special import chdtr, ndtr

        count = len(self.ranks)
        narrow = chdtr(count - 1, (count - 1) / self.spread**2)
        tails = [ndtr(-np.abs(self.bias) * math.sqrt(count)), narrow, 1 - narrow]
        return np.minimum(4 * np.min(tails, axis=0), 1)

    @property
    def failures(self) -> list[str]:
        """The quantities whose ranks are not uniform, worst first."""
        p = self.p_values
        return [self.names[k] for k in np.argsort(p) if p[k] * len(p) < FALSE_ALARMS]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        verdict = "passed" if self.passed else "failed"
        return f"<Calibration on {len(self.ranks):,} data sets: {verdict}>"

    def __str__(self) -> str:
        p, bias, spread = self.p_values, self.bias, self.spread
        shown, width = np.sort(np.argsort(p)[:_SHOWN]), max(map(len, self.names))
        lines = [
            f"{len(self.ranks):,} simulated data sets; seed {self.seed}",
            f"{'':{width}}    bias  spread       p  ranks in each tenth",
        ]
        for k in shown:
            counts = " ".join(f"{n:3}" for n in np.histogram(self.ranks[:, k], _BINS, (0, 1))[0])
            lines.append(
                f"{self.names[k]:{width}}  {bias[k]:6.2f}  {spread[k]:6.2f}  {p[k]:6.4f}  {counts}"
            )
        if len(shown) < len(p):
            lines.append(f"These are the least uniform of {len(p):,} quantities.")
        if self.unconverged:
            lines.append(f"{self.unconverged:,} of the fits did not converge; they are counted.")
        if self.refused:
            lines.append(
                f"{self.refused:,} more data sets were too extreme to fit; is a prior vague?"
            )
        if failures := self.failures:
            lines.append(
                f"NOT CALIBRATED: the ranks of {listing(failures, len(failures))} are not uniform."
            )
        else:
            lines.append("Calibrated: all the ranks are consistent with a uniform distribution.")
        return "\n".join(lines)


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
        self.memory = memory = graph.memory
        nodes = [nodes for nodes in graph.nodes if not nodes.observed]
        sources = [Latent.of(n, np.arange(n.size), ~memory.known) for n in nodes]
        cells = join([variable.cells for variable in memory.variables.values()])
        wanted = cells[memory.defined[cells] & ~memory.known[cells]]
        self._draw = Schedule(ancestral_runs(target_of(graph, True), wanted, sources, Nodes.draw))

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
        v = self.memory.initial()
        self._draw(v, rng)
        values = {name: v[variable.cells] for name, variable in self.memory.variables.items()}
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


def _deviance(target: Target, truth: dict[str, np.ndarray]) -> float:
    """Of the target's data, at the drawn values."""
    memory = target.memory
    cell = memory.variables["deviance"].cells
    runs = ancestral_runs(target, cell, [], Nodes.draw)
    v = memory.initial()
    for name, values in truth.items():
        v[memory.variables[name].cells] = values
    Schedule(runs)(v, None)
    return float(v[cell[0]])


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
            truth["deviance"] = np.array([_deviance(compiled.plan.target, truth)])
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
