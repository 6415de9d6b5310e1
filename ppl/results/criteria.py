"""Predictive criteria from a pointwise log likelihood: PSIS-LOO, WAIC and DIC."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppl.results.cells import cell_name, name_list
from ppl.results.diagnostics import blocks, mixing
from ppl.results.draws import Draws
from ppl.results.layout import Layout, Monitor
from ppl.results.psis import leave_one_out, log_sum_exp

PENALTIES = {
    "LOO": "p_loo, the log predictive density within the sample less that of PSIS leave-one-out",
    "WAIC": "p_waic, the sum over units of the posterior variance of the log likelihood",
    "DIC": "p_V, half the posterior variance of the deviance (not the p_D of WinBUGS or JAGS)",
}


def components(size: int, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The connected component of each vertex, numbered in order of first appearance."""
    from scipy.sparse import coo_array, csgraph

    edges = coo_array((np.ones(len(these)), (these, those)), shape=(size, size))
    return csgraph.connected_components(edges, directed=False)[1].astype(np.int64)


def standard_error(pointwise: np.ndarray) -> float:
    """Of a sum over units."""
    with np.errstate(invalid="ignore"):
        return math.sqrt(len(pointwise) * pointwise.var())


@dataclass(frozen=True, eq=False)
class Criterion:
    """An estimate of the expected log predictive density of new data: the higher, the better."""

    name: str
    pointwise: np.ndarray  # each unit's share of `elpd`
    penalty: float  # the effective number of parameters, as PENALTIES defines it
    pareto_k: np.ndarray | None = None

    @property
    def elpd(self) -> float:
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        return standard_error(self.pointwise)

    @property
    def deviance(self) -> float:
        """On the scale on which DIC and WAIC are often quoted, where lower is better."""
        return -2 * self.elpd

    def __repr__(self) -> str:
        return f"<{self.name}: elpd {self.elpd:.1f} (se {self.se:.1f}), penalty {self.penalty:.1f}>"


@dataclass(frozen=True, eq=False)
class Observed:
    """The observed cells of one variable, with the value and the unit of each."""

    monitor: Monitor
    values: np.ndarray
    units: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class LogLikelihood:
    values: np.ndarray  # (chain, draw, unit)
    observed: dict[str, Observed]
    notes: tuple[str, ...] = ()

    @property
    def units(self) -> int:
        return self.values.shape[2]

    def __repr__(self) -> str:
        return f"<LogLikelihood of {name_list(self.observed)}: {self.units:,} units>"

    def unit_name(self, unit: int) -> str:
        """Its first cell, and how many more it has."""
        members = [(one, np.flatnonzero(one.units == unit)) for one in self.observed.values()]
        first, places = next(member for member in members if member[1].size)
        more = sum(len(places) for _, places in members) - 1
        name = cell_name(first.monitor, first.monitor.cells[places[0]])
        return f"{name} (+{more})" if more else name

    @property
    def cell_units(self) -> np.ndarray:
        """The unit of every observed cell, with the variables in alphabetical order."""
        return np.concatenate([self.observed[name].units for name in sorted(self.observed)])

    def merged(self, into: np.ndarray) -> LogLikelihood:
        """With each unit added to the one that `into` gives for it."""
        if np.array_equal(into, np.arange(self.units)):
            return self
        order = np.argsort(into, kind="stable")
        firsts = np.flatnonzero(np.diff(into[order], prepend=-1))
        observed = {
            name: replace(one, units=into[one.units]) for name, one in self.observed.items()
        }
        values = np.add.reduceat(self.values[:, :, order], firsts, axis=2)
        return replace(self, values=values, observed=observed)

    def as_draws(self) -> Draws:
        """Shaped like the data where they are one variable whose cells are the units."""
        first, *others = self.observed.values()
        if others or len(first.units) > self.units:
            return Draws(Layout((Monitor.whole("unit", self.units),)), self.values)
        return Draws(Layout((first.monitor,)), self.values[:, :, first.units])

    @property
    def k_limit(self) -> float:
        """The Pareto k above which this many draws give an unreliable estimate."""
        return min(0.7, 1 - 1 / math.log10(max(self.values[:, :, 0].size, 20)))

    @cached_property
    def efficiency(self) -> float:
        """The effective sample size of the deviance, as a share of the draws."""
        total = self.values.sum(2, keepdims=True)
        return float(np.fmin(1, mixing(total, np.arange(1))["bulk"][0] / total.size))

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        within, loo, k, mean, variance, covariance = np.empty((6, self.units))
        with np.errstate(all="ignore"):
            total = self.values.sum(2).ravel()
            for place, block in blocks(self.values, np.arange(self.units)):
                rows = block.reshape(len(block), -1)
                within[place] = log_sum_exp(rows) - math.log(len(total))
                loo[place], k[place] = leave_one_out(rows, self.efficiency)
                mean[place], variance[place] = rows.mean(1), rows.var(1)
                # The variance of the total is the sum of its covariances with the units.
                covariance[place] = (rows - mean[place, None]) @ (total - total.mean()) / len(total)
            found = (
                Criterion("LOO", loo, float((within - loo).sum()), k),
                Criterion("WAIC", within - variance, float(variance.sum())),
                Criterion("DIC", mean - covariance, 2 * float(covariance.sum())),
            )
        return {criterion.name: criterion for criterion in found}
