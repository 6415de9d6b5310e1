"""From a graph to a sweep: rules shrink the target, rules claim nodes, the floor takes the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ppl.codegen import Run
from ppl.expr.ragged import NO_ROWS
from ppl.graph import Graph
from ppl.plan import cuts
from ppl.plan.choices import Choices
from ppl.plan.floor import floor_update
from ppl.plan.rulebook import EXACT_CLAIMS, LAST_CLAIMS, REDUCTIONS, Claim
from ppl.plan.rules.collapse import collapsed_update
from ppl.plan.rules.composition import compose
from ppl.plan.rules.eliminate import joint_update, tied_plates
from ppl.plan.rules.forward import target_of
from ppl.plan.rules.gaussian_block import regression_updates
from ppl.plan.rules.interweave import interweaving, scales
from ppl.plan.rules.select import selection_update
from ppl.plan.rules.shift import shift_updates
from ppl.plan.rules.trade import trade_updates
from ppl.plan.smooth import claim_recursions, claim_smooth
from ppl.plan.target import Latent, Target
from ppl.plan.update import StandsAside, Update


@dataclass
class Plan:
    target: Target
    choices: Choices
    updates: list[Update] = field(default_factory=list)
    sweep: list[Run] = field(default_factory=list)
    exact: bool = False  # each sweep is an independent draw
    moved_by_gradient: list[Latent] = field(default_factory=list)
    mapped: list[Latent] = field(default_factory=list)  # by an importance density
    sealed: list[Latent] = field(default_factory=list)  # one update has them and all they touch

    def log_density(self) -> list[Run]:
        """Of the state after a sweep, up to a constant."""
        return [*(self.target.refresh_all() if self.sealed else []), *self.target.log_density()]

    def unclaimed(self) -> list[Latent]:
        taken = self.target.memory.mask(*(update.cells for update in self.updates))
        return [rest for latent in self.target.latents if len(rest := latent.without(taken))]

    def offer(self, rule: str, claim: Claim) -> None:
        """Let a rule claim what it can of each plate."""
        for latent in self.unclaimed() if self.choices.allows(rule) else ():
            with self.target.trying(rule, latent):
                self.updates.append(claim(self.target, latent))

    def offer_sets(
        self,
        rule: str,
        find: Callable[[Target, list[Latent]], Iterable[list[Latent]]],
        claim: Callable[[Target, list[Latent]], Update],
    ) -> None:
        """Let a rule claim the sets of plates that it finds."""
        for latents in find(self.target, self.unclaimed()) if self.choices.allows(rule) else ():
            with self.target.trying(rule, *latents):
                self.updates.append(claim(self.target, latents))


def reduced_target(graph: Graph, choices: Choices, wanted: np.ndarray = NO_ROWS) -> Target:
    target = replace(target_of(graph, choices.allows("forward")), wanted=wanted)
    for rule, reduce in REDUCTIONS:
        if choices.allows(rule):
            target = reduce(target)
    return target


def make_plan(graph: Graph, choices: Choices, wanted: np.ndarray = NO_ROWS) -> Plan:
    """`wanted` are the cells that are recorded at every draw."""
    target = reduced_target(graph, choices, wanted)
    plan = Plan(target, choices)
    if choices.allows("recentre"):
        claim_recursions(plan)
    plan.offer("select", selection_update)
    plan.offer_sets("eliminate", tied_plates, joint_update)
    if choices.allows("gaussian-block"):
        plan.updates += regression_updates(target, plan.unclaimed())
    for rule, claim in EXACT_CLAIMS:
        plan.offer(rule, claim)
    if choices.allows("composition") and not (plan.unclaimed() or choices.insists_on_eis):
        with suppress(StandsAside):
            plan.updates, plan.exact = compose(target, plan.updates), True
    if not plan.exact and (choices.allows("nuts") or choices.allows("eis")):
        claim_smooth(plan)
    plan.offer("collapse", partial(collapsed_update, updates=plan.updates))
    for rule, claim in LAST_CLAIMS:
        plan.offer(rule, claim)
    metropolis = choices.sampler == "metropolis"
    plan.updates += [floor_update(target, latent, metropolis) for latent in plan.unclaimed()]
    # Children go first, so that the data draw the effects in before their spread is fitted.
    plan.updates.sort(key=lambda update: -_depth(graph, update))
    if choices.allows("shift") and not plan.exact:
        plan.updates += shift_updates(
            target, [x for x in target.latents if x not in plan.moved_by_gradient]
        )
    if choices.allows("trade"):
        plan.updates += trade_updates(target)
    if choices.allows("interweave") and not plan.exact:
        effects = [x for x in target.latents if x not in plan.mapped and x not in plan.sealed]
        ordinary = list(plan.updates)
        plan.updates += [interweaving(target, *pair, ordinary) for pair in scales(target, effects)]
    plan.sweep, inner_chains = cuts.arrange(target, plan.updates)
    plan.updates += inner_chains
    return plan


def _depth(graph: Graph, update: Update) -> int:
    dependence = graph.dependence
    return dependence.depths[int(dependence.plate_of(dependence.writer[update.cells[0]]))]
