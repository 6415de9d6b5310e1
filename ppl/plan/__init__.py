"""Decides how each unknown is updated."""

from ppl.plan.choices import SAMPLERS, Choices
from ppl.plan.planner import Plan, make_plan, reduced_target
from ppl.plan.rulebook import RULES

__all__ = ["RULES", "SAMPLERS", "Choices", "Plan", "make_plan", "reduced_target"]
