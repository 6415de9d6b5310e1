"""What the user may ask of the planner."""

from __future__ import annotations

from dataclasses import dataclass

from ppl.errors import OptionError, did_you_mean
from ppl.plan.rulebook import RULES

#: These rely on NUTS, and would take the effects that EIS was asked to map.
_NEED_NUTS = ("sum-out", "quadrature", "gaussian-groups", "field")
_RULES_OF = {
    "auto": RULES,
    "gibbs": ("forward", "censored", "conjugate", "gaussian-block", "composition", "enumerate"),
    "metropolis": ("forward", "censored", "enumerate"),
    "floor": (),
    "nuts": tuple(
        rule for rule in RULES if rule not in ("eis", "field", "recentre", "composition", "select")
    ),
    "eis-hmc": tuple(rule for rule in RULES if rule != "composition"),
}
SAMPLERS = tuple(_RULES_OF)
MOST_REGRESSIONS, MOST_PATHS = 10, 1000


@dataclass(frozen=True)
class Choices:
    sampler: str = "auto"
    without: frozenset[str] = frozenset()  # rules to switch off
    eis_regressions: int | None = None  # None fits once, on points that warm-up has frozen
    eis_draws: int = 1

    def __post_init__(self) -> None:
        for what, name, names in (
            ("sampler", self.sampler, SAMPLERS),
            *(("rule", rule, RULES) for rule in sorted(self.without)),
        ):
            if name not in names:
                hint = did_you_mean(str(name), names) or f"choose among {', '.join(names)}"
                raise OptionError(f"there is no {what} named {name}", hint=hint)
        for option, value, least, most in (
            ("eis-regressions", self.eis_regressions or 0, 0, MOST_REGRESSIONS),
            ("eis-draws", self.eis_draws, 1, MOST_PATHS),
        ):
            if not (isinstance(value, int) and least <= value <= most):
                raise OptionError(
                    f"{option} must be a whole number from {least} to {most}, not {value}"
                )
        if self.insists_on_eis and not self.allows("eis"):
            raise OptionError(
                "EIS is asked for and also ruled out",
                hint="use the sampler auto or eis-hmc, with the rule eis",
            )

    def allows(self, rule: str) -> bool:
        if rule in _NEED_NUTS and (self.insists_on_eis or not self.allows("nuts")):
            return False
        return rule in _RULES_OF[self.sampler] and rule not in self.without

    @property
    def insists_on_eis(self) -> bool:
        return self.sampler == "eis-hmc" or self.eis_regressions is not None or self.eis_draws > 1
