"""`ppl predict`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ppl.analysis.fit import load
from ppl.cli.console import Exit, show, tell
from ppl.cli.options import add_data, add_fit, add_names, data_sources, given, spare_inputs
from ppl.results.draws import SUFFIXES
from ppl.results.files import check_destination


def add_arguments(parser: ArgumentParser) -> None:
    add_fit(parser)
    add_data(parser, "new data, which replace the fit's variables of the same names")
    add_names(parser, "monitor", "what to predict (default: the observed variables)")
    add_names(parser, "redraw", "variables to draw anew, such as the effects of new groups")
    add_names(parser, "keep", "variables to hold at their saved or observed values")
    parser.add_argument("--out", metavar="FILE", help="save the draws as .nc, .npz or .csv")


def execute(arguments: Namespace) -> Exit:
    spare_inputs(arguments.out, arguments.data, [arguments.fit])
    if arguments.out is not None:
        check_destination(Path(arguments.out), SUFFIXES)
    fit, options = load(arguments.fit), given(arguments, "monitor", "redraw", "keep", "seed")
    prediction = fit.predict(data_sources(arguments), **options)
    if arguments.out is not None:
        prediction.save(arguments.out)
    show(prediction.describe())
    if not fit.converged:
        tell(f"warning: {fit.caution}")
    return Exit.SUCCESS
