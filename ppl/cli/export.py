"""`ppl export`."""

from argparse import ArgumentParser, Namespace

from ppl.analysis.fit import load
from ppl.cli.console import Exit
from ppl.cli.options import add_fit
from ppl.errors import OptionError


def add_arguments(parser: ArgumentParser) -> None:
    add_fit(parser)
    parser.add_argument("--coda", metavar="DIR", help="write the files that coda::read.coda reads")
    parser.add_argument("--out", metavar="FILE", help="write a .npz, .csv or .nc file")
    parser.add_argument(
        "--log-likelihood",
        action="store_true",
        help="add the pointwise log likelihood to a .nc file, for ArviZ",
    )


def execute(arguments: Namespace) -> Exit:
    if arguments.coda is None and arguments.out is None:
        raise OptionError("there is nowhere to export to", hint="give --coda DIR or --out FILE")
    if arguments.log_likelihood and not (arguments.out or "").lower().endswith(".nc"):
        raise OptionError("only a .nc file holds the log likelihood", hint="give --out FILE.nc")
    fit = load(arguments.fit)
    if arguments.out is not None:
        fit.save(arguments.out, arguments.log_likelihood)
    if arguments.coda is not None:
        fit.save_coda(arguments.coda)
    return Exit.SUCCESS
