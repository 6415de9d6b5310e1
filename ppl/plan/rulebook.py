"""Every rule, by name. Those of a table are tried in its order."""

from __future__ import annotations

from collections.abc import Callable

from ppl.plan.rules.censored import integrate_censored
from ppl.plan.rules.conjugate import conjugate_update, statistics_update
from ppl.plan.rules.conjugate_arrays import array_update
from ppl.plan.rules.enumerate import enumerate_update
from ppl.plan.rules.forced import fix_forced
from ppl.plan.rules.gaussian_block import node_update
from ppl.plan.rules.gaussian_groups import integrate_groups
from ppl.plan.rules.merge import merge_rows, share_products
from ppl.plan.rules.quadrature import integrate_effects
from ppl.plan.rules.sparse import drop_zero_terms
from ppl.plan.rules.sum_out import sum_out
from ppl.plan.rules.sums import gaussian_sums
from ppl.plan.rules.walk import walk_update
from ppl.plan.target import Latent, Target
from ppl.plan.update import Update

Claim = Callable[[Target, Latent], Update]

#: They shrink the target, before any node is claimed.
REDUCTIONS: list[tuple[str, Callable[[Target], Target]]] = [
    ("sparse", drop_zero_terms),
    ("censored", integrate_censored),
    ("forced", fix_forced),
    ("sum-out", sum_out),
    ("quadrature", integrate_effects),
    ("merge", merge_rows),
    ("merge", share_products),
    ("sums", gaussian_sums),
    ("gaussian-groups", integrate_groups),
]

#: They draw a plate from its conditional.
EXACT_CLAIMS: list[tuple[str, Claim]] = [
    ("conjugate", conjugate_update),
    ("conjugate", array_update),
    ("gaussian-block", node_update),
    ("enumerate", enumerate_update),
]

#: They are offered what the gradient methods leave, ahead of the floor.
LAST_CLAIMS: list[tuple[str, Claim]] = [
    ("conjugate", statistics_update),
    ("walk", walk_update),
]

#: They need more than one plate or a place of their own, so the planner calls each itself.
PLACED = (
    *("forward", "select", "eliminate", "composition", "collapse"),
    *("nuts", "eis", "field", "noncentre", "recentre", "shear"),
    *("shift", "trade", "interweave"),
)

RULES = tuple(sorted({*PLACED, *dict(REDUCTIONS), *dict(EXACT_CLAIMS), *dict(LAST_CLAIMS)}))
