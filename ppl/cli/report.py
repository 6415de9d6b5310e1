"""`ppl report`."""

from argparse import ArgumentParser, Namespace

from ppl.analysis.fit import load
from ppl.cli.console import Exit
from ppl.cli.options import add_fit


def add_arguments(parser: ArgumentParser) -> None:
    add_fit(parser)
    parser.add_argument("--out", metavar="FILE.html", required=True, help="the page to write")


def execute(arguments: Namespace) -> Exit:
    load(arguments.fit).report(arguments.out)
    return Exit.SUCCESS
