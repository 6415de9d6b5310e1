"""Bounds on the polynomial degree, taken through stored nodes and random indices."""

from __future__ import annotations

import numpy as np

from ppl.expr.nodes import Cell, Expr, Loop, Num, Op, Pick, memoised
from ppl.graph.plates import Applied
from ppl.plan.target import Blanket, Target
from ppl.plan.update import StandsAside

INF = float("inf")


def degree(expr: Expr, of_cells: np.ndarray) -> float:
    """An upper bound on the polynomial degree, given that of each cell."""

    @memoised
    def visit(node: Expr) -> float:
        degrees = [visit(arg) for arg in node.args]
        match node:
            case Cell(addresses):
                return float(of_cells[addresses].max(initial=0))
            case Op("+" | "-" | "neg"):
                return max(degrees)
            case Op("*" | "weigh"):
                return sum(degrees)
            case Op("/") if not degrees[1]:
                return degrees[0]
            case Op("^", (_, Num(2))):
                return 2 * degrees[0]
            case Op("ifelse" | "piecewise" | "inside" | "valid") if not degrees[0]:
                return max(degrees)
            case Loop("+", body):
                return visit(body)
            case Pick(_, body) if not degrees[0]:
                return visit(body)
            case Loop(_, body) | Pick(_, body):
                degrees.append(visit(body))
        return INF if any(degrees) else 0

    return visit(expr)


def require_quadratic(target: Target, cells: np.ndarray, blanket: Blanket) -> None:
    degrees = np.zeros(len(target.memory.values), np.float32)
    degrees[cells] = 1
    plates = list(dict.fromkeys(plate for plate, _, _ in blanket.stored))
    changed = target.memory.mask(blanket.cells)
    growing = bool(plates)
    while growing:
        growing = False
        for plate in plates:
            found = INF if isinstance(plate, Applied) else degree(plate.expr, degrees)
            found, written = found if found <= 2 else INF, plate.cells[changed[plate.cells]]
            if (degrees[written] < found).any():
                degrees[written], growing = found, True
    for factor in blanket.factors:
        if degree(factor.expr, degrees) > 2:
            raise StandsAside(f"the density at line {factor.span.line} is not quadratic in it")
