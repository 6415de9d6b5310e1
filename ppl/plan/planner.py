"""From a graph to a sweep: rules shrink the target, rules claim nodes, the floor takes the rest."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ppl.codegen import Run
from ppl.graph import Graph
from ppl.plan import cuts
from ppl.plan.choices import Choices
from ppl.plan.floor import floor_update
from ppl.plan.rules.censored import integrate_censored
from ppl.plan.rules.composition import compose
from ppl.plan.rules.conjugate import conjugate_update, statistics_update
from ppl.plan.rules.conjugate_arrays import array_update
from ppl.plan.rules.enumerate import enumerate_update
from ppl.plan.rules.forward import target_of
from ppl.plan.rules.gaussian_block import node_update, regression_updates
from ppl.plan.target import Latent, Target
from ppl.plan.update import StandsAside, Update

Claim = Callable[[Target, Latent], Update]

#: Rules that draw a plate from its conditional, in the order in which they are tried.
EXACT_CLAIMS: list[tuple[str, Claim]] = [
    ("conjugate", conjugate_update),
    ("conjugate", array_update),
    ("gaussian-block", node_update),
    ("enumerate", enumerate_update),
]


@dataclass
class Plan:
    target: Target
    choices: Choices
    updates: list[Update] = field(default_factory=list)
    sweep: list[Run] = field(default_factory=list)
    exact: bool = False  # each sweep is an independent draw
    #: For a plate of nodes, the rules that nearly applied, and what stopped each.
    obstacles: dict[Latent, dict[str, str]] = field(default_factory=dict)

    def unclaimed(self) -> list[Latent]:
        taken = self.target.memory.mask(*(update.cells for update in self.updates))
        return [rest for latent in self.target.latents if len(rest := latent.without(taken))]

    def offer(self, rule: str, claim: Claim) -> None:
        """Let a rule claim what it can of each plate."""
        for latent in self.unclaimed() if self.choices.allows(rule) else ():
            try:
                self.updates.append(claim(self.target, latent))
            except StandsAside as obstacle:
                if obstacle.args:
                    self.obstacles.setdefault(latent, {}).setdefault(rule, str(obstacle))


def make_plan(graph: Graph, choices: Choices) -> Plan:
    target = target_of(graph, choices.allows("forward"))
    if choices.allows("censored"):
        target = integrate_censored(target)
    plan = Plan(target, choices)
    if choices.allows("gaussian-block"):
        plan.updates += regression_updates(target, target.latents)
    for rule, claim in EXACT_CLAIMS:
        plan.offer(rule, claim)
    if choices.allows("composition") and not plan.unclaimed():
        with suppress(StandsAside):
            plan.updates, plan.exact = compose(target, plan.updates), True
    plan.offer("conjugate", statistics_update)
    metropolis = choices.sampler == "metropolis"
    plan.updates += [floor_update(target, latent, metropolis) for latent in plan.unclaimed()]
    # Children go first, so that the data draw the effects in before their spread is fitted.
    plan.updates.sort(key=lambda update: -_depth(graph, update))
    plan.sweep, inner_chains = cuts.arrange(target, plan.updates)
    plan.updates += inner_chains
    return plan


def _depth(graph: Graph, update: Update) -> int:
    dependence = graph.dependence
    return dependence.depths[int(dependence.plate_of(dependence.writer[update.cells[0]]))]
