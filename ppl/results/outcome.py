"""Posterior draws, with how they were made and whether they can be trusted."""

from __future__ import annotations

from dataclasses import dataclass

from ppl.results.draws import Draws
from ppl.results.layout import UpdateReport
from ppl.results.verdict import RHAT_LIMIT, ranked_draws


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outcome(Draws):
    seed: int
    warmup: int  # sweeps a chain before the kept ones
    thin: int  # sweeps from one kept draw to the next
    ess: float  # the effective sample size that the verdict asks for
    exact: bool = False
    interrupted: bool = False  # the run has not reached its end
    problems: tuple[str, ...] = ()  # why it is not converged
    warnings: tuple[str, ...] = ()  # about the model
    updates: tuple[UpdateReport, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def caution(self) -> str:
        """The text of the ConvergenceWarning, or nothing for a converged fit."""
        reasons = "".join(f"\n  - {problem}" for problem in self.problems)
        return reasons and f"the run has not converged:{reasons}"

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, {'converged' if self.converged else 'not converged'}>"

    @property
    def _ranked(self) -> int:
        return ranked_draws(self.chains, self.ess)

    @property
    def heading(self) -> str:
        if self.exact:
            origin = "independent exact draws, with no warm-up"
        else:
            origin = f"after {self.warmup:,} sweeps of warm-up"
            origin += f", thinned by {self.thin:,}" if self.thin > 1 else ""
        return f"{self.size}, {origin}; seed {self.seed}"

    @property
    def remarks(self) -> list[str]:
        verdict = f"Converged: R-hat is under {RHAT_LIMIT} and ESS at least {self.ess:,.0f}."
        return [
            *filter(None, map(_update_line, self.updates)),
            *self.notes,
            verdict if self.converged else "NOT CONVERGED: do not rely on these figures.",
        ]


def _update_line(report: UpdateReport) -> str:
    facts = [] if report.acceptance is None else [f"acceptance rate {report.acceptance:.0%}"]
    if report.divergences:
        facts.append(f"{report.divergences:,} divergences")
    if report.invalid:
        facts.append(f"{report.invalid:,} proposals rejected for an invalid parameter")
    return f"{report.nodes} ({report.method}): {', '.join(facts)}" if facts else ""
