"""`ppl mode`."""

from argparse import ArgumentParser, Namespace

import numpy as np

from ppl.api import Model
from ppl.cli.console import Exit, show, tell
from ppl.cli.options import add_inputs, data_sources, given
from ppl.graph.memory import cell_name


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)


def execute(arguments: Namespace) -> Exit:
    mode = Model.from_file(arguments.model).mode(
        data_sources(arguments), **given(arguments, "seed")
    )
    rows = [
        (cell_name(name, tuple(k + 1 for k in index)), value)
        for name, values in mode.values.items()
        for index, value in np.ndenumerate(values)
        if not np.isnan(value)
    ]
    width = max(len(name) for name, _ in rows)
    show("\n".join(f"{name:{width}}  {value:.6g}" for name, value in rows))
    if not mode.converged:
        tell(
            "warning: the search did not settle: the density may rise without end, as it does "
            "where the spread of some effects can shrink to 0"
        )
    return Exit.SUCCESS if mode.converged else Exit.NOT_CONVERGED
