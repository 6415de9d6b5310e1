"""One step of the Gibbs sweep. All that it changes, its tuning too, is in the chain's memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppl.codegen import Run, work_of
from ppl.kernels import sites
from ppl.results.layout import UpdateReport

SOME_INVALID = 0.02  # invalid proposals an update, from which a prior counts as cut off


class StandsAside(Exception):
    """A rule does not apply, for the reason given."""


@dataclass(frozen=True)
class Findings:
    """What an update says of the sweeps since warm-up ended."""

    report: UpdateReport | None = None
    retune: bool = False
    doubts: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unfit: tuple[str, ...] = ()  # rules that the run would do better to start again without


@dataclass(eq=False)
class Update:
    cells: np.ndarray
    nodes: str
    method: str
    reason: str
    runs: list[Run]
    details: list[str] = field(default_factory=list)  # formulas, for `explain`
    #: Whether one pass draws all the cells exactly from their joint conditional.
    exact: bool = False
    counters: Sequence[int] = ()  # the addresses of the counters of its site records
    is_metropolis: bool = False
    least_warmup: int = 0

    @property
    def sweep_work(self) -> float:
        return work_of(self.runs)

    def prepare(self, v: np.ndarray, rng: np.random.Generator) -> None:
        """Called once, at a valid starting point."""

    def open_window(self, v: np.ndarray, rng: np.random.Generator, sweeps: int) -> None:
        for address in self.counters:
            v[address + sites.ADAPTING] = 1.0
            v[address + sites.ROUNDS] = min(
                v[address + sites.ROUNDS], max(sweeps, sites.EARLY_ROUNDS)
            )

    def close_window(self, v: np.ndarray, rng: np.random.Generator, last: bool) -> None:
        for address in self.counters if last else ():
            v[address : address + sites.ROUNDS] = 0.0

    def confer(self, memories: list[np.ndarray]) -> None:
        """Called once every chain has closed its last window, to choose from all that they saw."""

    def extra_work(self, v: np.ndarray) -> float:
        """The work so far that `sweep_work` does not count."""
        return float(sum(v[address + sites.EXCESS] for address in self.counters))

    def review(self, memories: list[np.ndarray], may_retune: bool) -> Findings:
        proposed, accepted, invalid = (
            sum(v[address + counter] for v in memories for address in self.counters)
            for counter in (sites.PROPOSED, sites.ACCEPTED, sites.INVALID)
        )
        acceptance = accepted / proposed if self.is_metropolis and proposed else None
        report = UpdateReport(self.nodes, self.method, acceptance, invalid=int(invalid))
        return Findings(report, warnings=cut_off_warning(self.nodes, invalid, proposed))


def cut_off_warning(nodes: str, invalid: float, updates: float) -> tuple[str, ...]:
    if invalid <= SOME_INVALID * updates:
        return ()
    return (
        f"{invalid:,.0f} proposals for {nodes} gave another node an invalid parameter and were "
        "rejected, so its prior is in effect truncated there; "
        "a prior on the valid range would say so",
    )
