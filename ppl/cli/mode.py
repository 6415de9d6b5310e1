"""`ppl mode`."""

from argparse import ArgumentParser, Namespace

from ppl.api import Model
from ppl.cli.console import Exit, show, tell
from ppl.cli.options import add_inputs, data_sources, given
from ppl.results.tables import as_text


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)


def execute(arguments: Namespace) -> Exit:
    mode = Model.from_file(arguments.model).mode(
        data_sources(arguments), **given(arguments, "seed")
    )
    show(as_text([[name, f"{value:.6g}"] for name, value in mode.scalars.items()]))
    if not mode.converged:
        tell(
            "warning: the search did not settle: the density may rise without end, as it does "
            "where the spread of some effects can shrink to 0"
        )
    return Exit.SUCCESS if mode.converged else Exit.NOT_CONVERGED
