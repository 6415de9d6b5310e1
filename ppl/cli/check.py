"""`ppl check`."""

from argparse import ArgumentParser, Namespace

from ppl.api import Model
from ppl.cli.console import Exit, show
from ppl.cli.options import add_inputs, data_sources, given


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)


def execute(arguments: Namespace) -> Exit:
    model = Model.from_file(arguments.model)
    show(model.check(data_sources(arguments), **given(arguments, "seed")))
    return Exit.SUCCESS
