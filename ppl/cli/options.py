"""Arguments that several commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from ppl.data import DataSource, parse_settings

PLAN_OPTIONS = ("monitor", "sampler", "without", "eis_regressions", "eis_draws")


def number(text: str) -> float:
    """Such as 5000 or 1e6. The Python interface checks its range."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def add_inputs(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model in the BUGS language")
    parser.add_argument("data", metavar="DATA", nargs="*", default=[], help="data files")
    parser.add_argument(
        "--set", action="append", metavar="NAME=VALUE", help="one more item of data; repeatable"
    )
    parser.add_argument("--seed", type=number, metavar="N", help="fixes every random number")


def add_plan_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--monitor",
        action="append",
        metavar="A,B",
        help="variables or slices to record, such as mu,beta[1:3]",
    )
    group = parser.add_argument_group("choice of updates")
    group.add_argument(
        "--sampler", metavar="NAME", help="auto (default), gibbs, metropolis, floor, nuts, eis-hmc"
    )
    group.add_argument("--without", action="append", metavar="A,B", help="rules to switch off")
    group.add_argument(
        "--eis-regressions",
        type=int,
        metavar="J",
        help="refit the EIS map J times at each point (default: learn it in warm-up)",
    )
    group.add_argument(
        "--eis-draws", type=int, metavar="N", help="paths in each EIS estimate (default 1)"
    )


def data_sources(arguments: Namespace) -> DataSource:
    return [*arguments.data, parse_settings(arguments.set) if arguments.set else None]


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The named options that the user gave. The defaults belong to the Python interface."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
