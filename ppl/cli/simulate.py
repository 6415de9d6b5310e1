"""`ppl simulate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ppl.api import Model
from ppl.cli.console import Exit, show
from ppl.cli.options import add_inputs, add_names, data_sources, given, number, spare_inputs
from ppl.results.draws import SUFFIXES
from ppl.results.files import check_destination


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--parameters", action="append", metavar="FILE", help="values to hold parameters at"
    )
    add_names(parser, "observe", "the outcomes (default: variables that no other depends on)")
    add_names(parser, "monitor", "variables or slices to record beside the outcomes")
    parser.add_argument(
        "--draws", type=number, metavar="N", help="how many (default 1000, or 1 for a data file)"
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="save one simulated data set as .json, or the draws as .nc, .npz or .csv",
    )


def execute(arguments: Namespace) -> Exit:
    spare_inputs(arguments.out, arguments.data, arguments.parameters)
    out = None if arguments.out is None else Path(arguments.out)
    options = given(arguments, "parameters", "observe", "monitor", "draws", "seed")
    if out:
        check_destination(out, (".json", *SUFFIXES))
    if is_data_file := out is not None and out.suffix.lower() == ".json":
        options.setdefault("draws", 1)
    simulation = Model.from_file(arguments.model).simulate(data_sources(arguments), **options)
    if out:
        (simulation.save_dataset if is_data_file else simulation.save)(out)
    show(simulation.describe())
    return Exit.SUCCESS
