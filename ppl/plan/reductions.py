"""The rules that shrink the target, in order."""

from __future__ import annotations

from ppl.graph import Graph
from ppl.plan.choices import Choices
from ppl.plan.rules.censored import integrate_censored
from ppl.plan.rules.forward import target_of
from ppl.plan.target import Target


def reduced_target(graph: Graph, choices: Choices) -> Target:
    target = target_of(graph, choices.allows("forward"))
    if choices.allows("censored"):
        target = integrate_censored(target)
    return target
