"""Arguments that several commands share."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from ppl.data import DataSource, parse_settings
from ppl.errors import OptionError

PLAN_OPTIONS = ("monitor", "sampler", "without", "eis_regressions", "eis_draws")
COUNTS = {
    "chains": "the number of chains (default 4)",
    "warmup": "sweeps of warm-up a chain (default: as many as the model needs)",
    "draws": "draws to keep from each chain (default: until the run converges)",
    "thin": "keep one sweep in N (default 1)",
    "cores": "cores to use, which never changes the draws (default: all)",
    "ess": "the effective sample size that every monitored scalar needs (default 1000)",
    "max_sweeps": "the cap on each chain's sweeps (default: a few minutes' work)",
    "states": "the most whole states to keep a chain, for later analysis (default: up to 1000)",
}
RUN_OPTIONS = ("inits", "seed", *COUNTS, *PLAN_OPTIONS)


def number(text: str) -> float:
    """Such as 5000 or 1e6. The Python interface checks its range."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def add_inputs(parser: ArgumentParser, data: str = "data files") -> None:
    parser.add_argument("model", metavar="MODEL", help="a model in the BUGS language")
    add_data(parser, data)


def add_fit(parser: ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT", help="the .nc file that a run saved")


def add_data(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("data", metavar="DATA", nargs="*", default=[], help=purpose)
    parser.add_argument(
        "--set", action="append", metavar="NAME=VALUE", help="one more item of data; repeatable"
    )
    parser.add_argument("--seed", type=number, metavar="N", help="fixes every random number")


def add_names(parser: Any, option: str, purpose: str) -> None:
    parser.add_argument(f"--{option}", action="append", metavar="A,B", help=purpose)


def add_plan_options(parser: ArgumentParser) -> None:
    from ppl.plan import RULES, SAMPLERS

    add_names(parser, "monitor", "variables or slices to record, such as mu,beta[1:3]")
    group = parser.add_argument_group("choice of updates")
    group.add_argument("--sampler", metavar="NAME", help=f"{', '.join(SAMPLERS)} (default auto)")
    add_names(group, "without", f"rules to switch off: {', '.join(RULES)}")
    group.add_argument(
        "--eis-regressions",
        type=int,
        metavar="J",
        help="refit the EIS map J times at each point (default: learn it in warm-up)",
    )
    group.add_argument(
        "--eis-draws", type=int, metavar="N", help="paths in each EIS estimate (default 1)"
    )


def add_counts(parser: ArgumentParser, *names: str) -> None:
    group = parser.add_argument_group("length of the run")
    for name in names:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=number, metavar="N", help=COUNTS[name])


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--inits", action="append", metavar="FILE", help="starting values; repeat it for each chain"
    )
    add_plan_options(parser)
    add_counts(parser, *COUNTS)


def add_checkpoint(parser: Any) -> None:
    purpose = "the time between checkpoints (default 30)"
    parser.add_argument("--checkpoint", type=number, metavar="SECONDS", help=purpose)


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")


@contextmanager
def executor_of(arguments: Namespace) -> Iterator[Executor | None]:
    if arguments.scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs Dask", hint="pip install 'ppl-bugs[dask]'") from None
    try:
        client = Client(arguments.scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot reach the scheduler: {error}", arguments.scheduler) from None
    with client:
        yield client.get_executor(pure=False)


def data_sources(arguments: Namespace) -> DataSource:
    return [*arguments.data, parse_settings(arguments.set) if arguments.set else None]


def spare_inputs(out: str | None, *inputs: Sequence[str] | None) -> None:
    """Refuse to write over a file that the command reads."""
    for path in (path for paths in inputs for path in paths or ()):
        with suppress(OSError, ValueError):
            if out and os.path.samefile(out, path):
                raise OptionError("--out would overwrite an input", out, "choose another name")


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The named options that the user gave. The defaults belong to the Python interface."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
