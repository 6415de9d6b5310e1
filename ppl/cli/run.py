"""`ppl run`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from ppl.api import Model
from ppl.cli.console import Exit, tell
from ppl.cli.options import (
    RUN_OPTIONS,
    add_inputs,
    add_run_options,
    data_sources,
    given,
    spare_inputs,
)
from ppl.cli.outcome import add_output, conclude, running
from ppl.run.streaming import can_stream


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    add_run_options(parser)
    out = "save the fit as .nc (default: MODEL-fit.nc), or only its draws as .npz or .csv"
    add_output(parser, out).add_argument(
        "--no-save", action="store_true", help="without --out, write no file"
    )


def execute(arguments: Namespace) -> Exit:
    spare_inputs(arguments.out, arguments.data, arguments.inits)
    model, options = Model.from_file(arguments.model), given(arguments, *RUN_OPTIONS)
    named = None if arguments.out is None else Path(arguments.out)
    is_default = named is None and not arguments.no_save
    with _new_file(Path(arguments.model).stem) if is_default else nullcontext(named) as out:
        if out is None or out.suffix.lower() != ".nc":
            options.setdefault("states", 0)  # nothing would keep them
        if arguments.no_summary and not arguments.scheduler:
            options["stream"] = can_stream(out, arguments.draws)
        with running(arguments, out) as means:
            fit = model.sample(data_sources(arguments), out=out, **means, **options)
    if arguments.seed is None and (arguments.no_summary or not fit.draws):
        tell(f"seed {fit.seed}")
    code = conclude(fit, arguments)
    if is_default and out:
        tell(f"saved as {out}")
    return code


@contextmanager
def _new_file(stem: str) -> Iterator[Path | None]:
    """A name that no other run can take, given up again if nothing is saved under it."""
    for number in count(1):
        path = Path(f"{stem[:100]}-fit{f'-{number}' * (number > 1)}.nc")
        try:
            path.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
        except OSError as error:
            tell(f"warning: the fit will not be saved: {error.strerror}; --out names another place")
            yield None
            return
    try:
        yield path
    finally:
        with suppress(OSError):
            if not path.stat().st_size:
                path.unlink()
