"""`ppl run`."""

import sys
import warnings
from argparse import ArgumentParser, Namespace

from ppl.api import Model
from ppl.cli.console import Exit, show, tell
from ppl.cli.options import PLAN_OPTIONS, add_inputs, add_plan_options, data_sources, given, number
from ppl.errors import ConvergenceWarning

_COUNTS = {
    "chains": "the number of chains (default 4)",
    "warmup": "sweeps of warm-up a chain (default: as many as the model needs)",
    "draws": "draws to keep from each chain (default: until the run converges)",
    "thin": "keep one sweep in N (default 1)",
    "cores": "threads to use, which never changes the draws (default: all)",
    "ess": "the effective sample size that every monitored scalar needs (default 1000)",
    "max_sweeps": "the cap on each chain's sweeps (default: a few minutes' work)",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--inits", action="append", metavar="FILE", help="starting values; repeat it for each chain"
    )
    add_plan_options(parser)
    length = parser.add_argument_group("length of the run")
    for name, purpose in _COUNTS.items():
        length.add_argument(f"--{name.replace('_', '-')}", type=number, metavar="N", help=purpose)
    output = parser.add_argument_group("output")
    output.add_argument("--out", metavar="FILE.npz", help="save the draws")
    output.add_argument("--all-rows", action="store_true", help="do not cut the table to a screen")
    output.add_argument("--no-summary", action="store_true", help="print no table")


def execute(arguments: Namespace) -> Exit:
    warnings.simplefilter("ignore", ConvergenceWarning)  # it is printed below the table instead
    fit = Model.from_file(arguments.model).sample(
        data_sources(arguments),
        progress=sys.stderr is not None and sys.stderr.isatty(),
        **given(arguments, "inits", "seed", "out", *_COUNTS, *PLAN_OPTIONS),
    )
    if fit.draws and not arguments.no_summary:
        show(fit.describe(None) if arguments.all_rows else fit.describe())
    elif arguments.seed is None:
        tell(f"seed {fit.seed}")
    if not fit.converged:
        tell(f"warning: {fit.caution}")
    if fit.interrupted:
        return Exit.INTERRUPTED
    return Exit.SUCCESS if fit.converged or arguments.draws else Exit.NOT_CONVERGED
