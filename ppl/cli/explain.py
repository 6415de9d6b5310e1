"""`ppl explain`."""

from argparse import ArgumentParser, Namespace

from ppl.api import Model
from ppl.cli.console import Exit, show
from ppl.cli.options import PLAN_OPTIONS, add_inputs, add_plan_options, data_sources, given


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--source", action="store_true", help="print the generated Numba code")
    add_plan_options(parser)


def execute(arguments: Namespace) -> Exit:
    options = given(arguments, "seed", "source", *PLAN_OPTIONS)
    show(Model.from_file(arguments.model).explain(data_sources(arguments), **options))
    return Exit.SUCCESS
