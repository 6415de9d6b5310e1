"""Draws from the prior, or from given values of the parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.analysis.diagram import parents_of
from ppl.analysis.replay import generator, replayed
from ppl.analysis.unobserve import bind_blanked, blanked, check_names, random_cells
from ppl.data import Dataset, write
from ppl.errors import OptionError
from ppl.expr.ragged import NO_ROWS, join
from ppl.expr.sets import distinct
from ppl.graph import Graph
from ppl.results.cells import name_list
from ppl.results.draws import Draws
from ppl.results.files import FilePath
from ppl.run.monitors import Monitors, layout_of
from ppl.run.problem import Problem
from ppl.syntax.tree import Index, Name, Statement


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Draws):
    seed: int
    given: dict[str, np.ndarray]  # the data that every simulated data set shares
    outcomes: dict[str, np.ndarray]  # the positions of the simulated cells of each variable

    group = "prior"

    @property
    def heading(self) -> str:
        return f"{self.draws:,} independent draw{'s' * (self.draws > 1)}; seed {self.seed}"

    def dataset(self, draw: int = 0) -> dict[str, np.ndarray]:
        """The data with one draw's outcomes, ready to be fitted."""
        if not 0 <= draw < self.draws:
            raise OptionError(f"draw must be from 0 to {self.draws - 1:,}, not {draw}")
        one, data = Draws(self.layout, self.matrix[:, draw : draw + 1]), dict(self.given)
        for name, cells in self.outcomes.items():
            drawn = one[name][0, 0]
            values = np.full(drawn.shape, np.nan)
            if name in data and data[name].size == drawn.size:
                values.flat[:] = data[name]
            values.flat[cells] = drawn.flat[cells]
            data[name] = values
        return data

    def save_dataset(self, path: FilePath, draw: int = 0) -> None:
        """Write a JSON data file."""
        write(path, self.dataset(draw))


def simulate(
    problem: Problem,
    parameters: Dataset,
    observe: Sequence[str],
    monitor: Sequence[Name | Index] | None,
    draws: int,
) -> Simulation:
    whole = replace(problem, data={**problem.data, **parameters})
    first, programs = whole.bind(), problem.model.programs
    check_names("parameters", parameters, (s.name for s in programs[0].model if s.stochastic))
    check_names("observe", observe, random_cells(first))
    leaves = [name for name in _leaves(first, programs[0].model) if name not in parameters]
    outcomes = observe or [name for name in leaves if name in problem.data] or leaves
    graph = bind_blanked(programs, whole.data, blanked(first, whole.data, outcomes), problem.seed)
    memory, cells = graph.memory, Monitors(graph, monitor).cells
    named = [memory.variables[name].cells for name in (*outcomes, *parameters)]
    layout = layout_of(graph, distinct(join([cells, *named])))
    matrix = replayed(graph, (NO_ROWS, np.empty((1, draws, 0))), layout, generator(problem.seed))
    held = sorted(graph.variables_with(lambda nodes: nodes.with_data.any()))
    roles = ("Outcomes", outcomes), ("Held at their given values", held)
    random = random_cells(first)
    return Simulation(
        layout,
        matrix,
        tuple(f"{role}: {name_list(names)}." for role, names in roles if names),
        seed=problem.seed,
        given={n: v for n, v in problem.trimmed().values.items() if n not in parameters},
        outcomes={name: random[name] for name in outcomes},
    )


def _leaves(graph: Graph, statements: Sequence[Statement]) -> list[str]:
    """The random variables on which no other variable's distribution depends."""
    parents = parents_of(statements)
    below = defaultdict[str, set[str]](set)  # two are enough to show one that is not itself
    pending = [(name, name) for name in graph.variables_with(lambda nodes: True)]
    while pending:
        name, source = pending.pop()
        for parent in parents.get(name, ()):
            if len(below[parent]) < 2 and source not in below[parent]:
                below[parent].add(source)
                pending.append((parent, source))
    return [name for name in random_cells(graph) if below[name] <= {name}]
