"""`ppl resume`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ppl.analysis.fit import load
from ppl.cli.console import Exit, tell
from ppl.cli.options import add_counts, add_fit, given
from ppl.cli.outcome import add_output, conclude, running

_COUNTS = ("draws", "max_sweeps", "cores")


def add_arguments(parser: ArgumentParser) -> None:
    add_fit(parser)
    add_counts(parser, *_COUNTS)
    add_output(parser, "save the result here, and leave FIT as it is")


def execute(arguments: Namespace) -> Exit:
    saved = load(arguments.fit)
    with running(arguments, Path(arguments.out) if arguments.out else saved.path) as means:
        fit = saved.resume(**means, **given(arguments, "out", *_COUNTS))
    if fit is saved:
        tell("the run had already ended; --draws or --max-sweeps extends it")
    return conclude(fit, arguments)
