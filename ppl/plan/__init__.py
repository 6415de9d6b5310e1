"""Decides how each unknown is updated."""

from ppl.plan.choices import RULES, SAMPLERS, Choices
from ppl.plan.planner import Plan, make_plan

__all__ = ["RULES", "SAMPLERS", "Choices", "Plan", "make_plan"]
