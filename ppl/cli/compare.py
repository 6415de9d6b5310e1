"""`ppl compare`."""

from argparse import ArgumentParser, Namespace

from ppl.analysis.fit import compare, load
from ppl.cli.console import Exit, show
from ppl.cli.options import add_names, given


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("fits", metavar="FIT", nargs="+", help="the .nc files that runs saved")
    add_names(parser, "of", "the observed variables to count (default: all)")
    parser.add_argument(
        "--unit",
        metavar="NAME",
        help="what is left out at a time: a loop's counter, or data that give each row's group",
    )


def execute(arguments: Namespace) -> Exit:
    show(str(compare(map(load, arguments.fits), **given(arguments, "of", "unit"))))
    return Exit.SUCCESS
