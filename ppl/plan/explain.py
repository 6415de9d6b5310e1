"""A plan in words."""

from __future__ import annotations

from ppl.plan.planner import Plan

EXACT = "The draws are exact and independent, made by composition, so there is no warm-up."


def explain(plan: Plan) -> str:
    memory, lines = plan.target.memory, []
    for update in plan.updates:
        lines += [f"{update.nodes}: {update.method}", f"    because {update.reason}"]
        lines += [f"    {detail}" for detail in update.details]
        stopped = {
            rule: obstacle
            for latent, obstacles in plan.target.obstacles.items()
            if not update.exact and latent.cells.items[0] in update.cells
            for rule, obstacle in obstacles.items()
        }
        lines += [f"    not {rule}: {obstacle}" for rule, obstacle in stopped.items()]
    lines += [f"{removed.latent.name}: {removed.how}" for removed in plan.target.removed]
    lines += plan.target.notes
    for rolled in plan.target.graph.rolled:
        line, others = rolled.statement.span.line, len(rolled.rolled) - 1
        lines.append(f"line {line}: it stands for {others:,} more statements of its form")
    for plate in plan.target.graph.determined:
        name = memory.describe(plate.cells)
        lines.append(f"{name}: the total at line {plate.span.line}, less the other terms")
    return "\n".join([*(lines or ["The model has no unknowns."]), *[EXACT] * plan.exact])
