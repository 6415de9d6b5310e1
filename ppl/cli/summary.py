"""`ppl summary`."""

from argparse import ArgumentParser, Namespace

from ppl.analysis.fit import load
from ppl.cli.console import Exit, show, tell
from ppl.cli.options import add_fit, add_names
from ppl.results.summary import INTERVALS, SCREEN_ROWS


def add_arguments(parser: ArgumentParser) -> None:
    add_fit(parser)
    add_names(parser, "monitor", "variables or slices to summarise, monitored or not")
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")
    parser.add_argument("--interval", choices=INTERVALS, default=INTERVALS[0])
    parser.add_argument(
        "--probability",
        action="append",
        default=[],
        metavar="CONDITION",
        help="such as 'beta[2] > 0'; repeatable",
    )
    parser.add_argument("--format", choices=("table", "csv", "json"), default="table")
    parser.add_argument("--all-rows", action="store_true", help="do not cut the table to a screen")


def execute(arguments: Namespace) -> Exit:
    fit = load(arguments.fit)
    draws = fit.holding(*arguments.monitor) if arguments.monitor else fit
    summary = draws.summary(level=arguments.level, interval=arguments.interval)
    summary.probabilities = [fit.indicator(text).summary() for text in arguments.probability]
    if arguments.format == "table":
        table = summary.table(None if arguments.all_rows else SCREEN_ROWS, with_mode=True)
        show(fit.around(table))
    else:
        show(summary.to_csv() if arguments.format == "csv" else summary.to_json())
    if arguments.monitor and draws.draws != fit.draws:
        tell(f"computed from the saved whole states: {draws.size}")
    if not fit.converged:
        tell(f"warning: {fit.caution}")
    return Exit.SUCCESS
