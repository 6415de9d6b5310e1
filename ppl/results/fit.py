"""The outcome of a run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ppl.errors import did_you_mean
from ppl.results import export
from ppl.results.cells import expand, monitor_columns
from ppl.results.layout import Layout, Monitor, UpdateReport
from ppl.results.summary import SCREEN_ROWS, Summary
from ppl.results.verdict import RHAT_LIMIT, ranked_draws


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Mapping[str, np.ndarray]):
    """Posterior draws by variable: `fit["beta"]` is shaped (chain, draw, *shape of beta)."""

    layout: Layout
    matrix: np.ndarray  # (chain, draw, column of the layout)
    seed: int
    warmup: int  # sweeps a chain before the kept ones
    thin: int  # sweeps from one kept draw to the next
    ess: float  # the effective sample size that the verdict asks for
    exact: bool = False
    interrupted: bool = False
    problems: tuple[str, ...] = ()  # why the fit is not converged
    warnings: tuple[str, ...] = ()  # about the model, found while sampling
    notes: tuple[str, ...] = ()
    updates: tuple[UpdateReport, ...] = ()

    __eq__ = object.__eq__  # Mapping's would compare arrays
    __hash__ = object.__hash__

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def caution(self) -> str:
        """The text of the ConvergenceWarning, or nothing for a converged fit."""
        reasons = "".join(f"\n  - {problem}" for problem in self.problems)
        return reasons and f"the run has not converged:{reasons}"

    @property
    def chains(self) -> int:
        return self.matrix.shape[0]

    @property
    def draws(self) -> int:
        """The number of kept draws a chain."""
        return self.matrix.shape[1]

    @cached_property
    def _monitors(self) -> dict[str, tuple[Monitor, slice]]:
        return {pair[0].name: pair for pair in monitor_columns(self.layout)}

    def _find(self, name: str) -> tuple[Monitor, slice]:
        if name not in self:
            hint = did_you_mean(str(name), self) or f"the fit holds {', '.join(self) or 'nothing'}"
            raise KeyError(f"{name} was not monitored; {hint}")
        return self._monitors[name]

    def __getitem__(self, name: str) -> np.ndarray:
        monitor, columns = self._find(name)
        array = expand(monitor, self.matrix[:, :, columns])
        array.flags.writeable = False  # it may be a view of the fit's own draws
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._monitors

    def __iter__(self) -> Iterator[str]:
        return iter(self._monitors)

    def __len__(self) -> int:
        return len(self._monitors)

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "not converged"
        return f"<Fit of {', '.join(self) or 'nothing'}: {self._size()}, {verdict}>"

    def __str__(self) -> str:
        return self.describe()

    def summary(self, *names: str, level: float = 0.95) -> Summary:
        """Statistics of the named variables, or of all, with equal-tail intervals at `level`."""
        monitors = [self._find(name) for name in names or self]
        return Summary(monitors, self.matrix, level, ranked_draws(self.chains, self.ess))

    def describe(self, rows: int | None = SCREEN_ROWS) -> str:
        """What `ppl run` prints: the run, the summary, how the updates fared, and the verdict."""
        if self.exact:
            origin = "independent exact draws, with no warm-up"
        else:
            origin = f"after {self.warmup:,} sweeps of warm-up"
            origin += f", thinned by {self.thin:,}" if self.thin > 1 else ""
        verdict = f"Converged: R-hat is under {RHAT_LIMIT} and ESS at least {self.ess:,.0f}."
        footer = [
            *filter(None, map(_update_line, self.updates)),
            *self.notes,
            verdict if self.converged else "NOT CONVERGED: do not rely on these figures.",
        ]
        heading = f"{self._size()}, {origin}; seed {self.seed}"
        return "\n\n".join([heading, self.summary().table(rows), "\n".join(footer)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write each variable's array to an .npz file."""
        export.save(Path(path), self.layout, self.matrix)

    def _size(self) -> str:
        return f"{self.chains} chain{'s' * (self.chains > 1)} of {self.draws:,} draws"


def _update_line(report: UpdateReport) -> str:
    facts = [] if report.acceptance is None else [f"acceptance rate {report.acceptance:.0%}"]
    if report.divergences:
        facts.append(f"{report.divergences:,} divergences")
    if report.invalid:
        facts.append(f"{report.invalid:,} proposals rejected for an invalid parameter")
    return f"{report.nodes} ({report.method}): {', '.join(facts)}" if facts else ""
