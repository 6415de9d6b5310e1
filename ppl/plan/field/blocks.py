"""The dense precisions of Gaussian blocks, from their formula."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.codegen import Run, work_of
from ppl.codegen.effects import Write
from ppl.expr.nodes import ZERO, Cell
from ppl.expr.ragged import Ragged, starts_of
from ppl.plan.field.density import FieldDensity, Product, pairs_in_rows
from ppl.plan.field.precision import Precision
from ppl.plan.target import Target
from ppl.plan.update import StandsAside


def precision_runs(target: Target, blocks: Ragged, address: int, most_work: float) -> list[Run]:
    """Runs that set the lower triangles of square matrices, by columns, from the address on.

    None are returned if the formula cannot be found, or would take more work.
    """
    try:
        density = FieldDensity(target, blocks.items)
        density.check_size()
    except StandsAside:
        return []
    products = [
        Product(one.weight, replace(one.left, constant=ZERO), replace(one.right, constant=ZERO))
        for one in density.products
        if one.left.terms and one.right.terms
    ]
    if density.curves or not products:
        return []
    span = target.factors_at(target.factors_below(blocks.items)[:1])[0].span
    precision = Precision(target.memory, products, [], np.arange(len(blocks.items)), span)
    rows, columns = pairs_in_rows(blocks, blocks)
    rows, columns = rows[rows >= columns], columns[rows >= columns]
    block = blocks.owners[rows]
    first, size = blocks.offsets[block], blocks.counts[block]
    cells = address + starts_of(blocks.counts**2)[block] + (columns - first) * size + rows - first
    entries = [Write(Cell(cells), precision.entries(rows, columns))]
    runs = target.in_order(precision.plates) if precision.plates else []
    runs += target.code.passes(len(cells), entries, "precision", span)
    return runs if work_of(runs) < most_work else []
