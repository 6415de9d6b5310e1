"""`ppl calibrate`."""

from argparse import ArgumentParser, Namespace

from ppl.api import Model
from ppl.cli.console import Exit, show
from ppl.cli.options import PLAN_OPTIONS, add_inputs, add_plan_options, data_sources, given, number


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--replicates", type=number, metavar="N", help="data sets to simulate and fit (default 200)"
    )
    add_plan_options(parser)


def execute(arguments: Namespace) -> Exit:
    calibration = Model.from_file(arguments.model).calibrate(
        data_sources(arguments), **given(arguments, "replicates", "seed", *PLAN_OPTIONS)
    )
    show(str(calibration))
    return Exit.SUCCESS if calibration.passed else Exit.NOT_CONVERGED
