"""The Python interface."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ppl.data import DataSource, load, load_starts
from ppl.errors import ConvergenceWarning, ModelError, ModelWarning, OptionError, Source
from ppl.results.export import check_destination, check_file_size
from ppl.results.fit import Fit
from ppl.run import loop
from ppl.run.policy import LEAST_DRAWS
from ppl.run.progress import ProgressBar
from ppl.run.settings import Settings, random_seed, whole_number
from ppl.syntax import parse, parse_monitor
from ppl.syntax.limits import MOST_CHARACTERS
from ppl.syntax.tree import Index, Name, Program

if TYPE_CHECKING:
    from ppl.graph import Graph
    from ppl.plan import Choices
    from ppl.run.build import CompiledModel

FilePath = str | os.PathLike[str]
Names = str | Iterable[str]  # each may hold several, with commas between them

_RECURSION_LIMIT = 20_000  # the compiler recurses over expression trees


class Model:
    """A model in the BUGS language. It holds no data, and threads may share it.

    Each method takes `data` as a mapping of names to values, a data frame, the path of a file,
    or a list of these.
    """

    def __init__(self, text: str, *, name: str = "model", folder: FilePath | None = None) -> None:
        """`name` appears in messages, and `include` looks in `folder`."""
        if not isinstance(text, str):
            message = f"a model is text, not {type(text).__name__}"
            raise ModelError(message, hint="Model.from_file(path) reads a file")
        _allow_deep_recursion()
        self.text, self.name = text, name
        self._programs = parse(Source(name, text), None if folder is None else Path(folder))

    @classmethod
    def from_file(cls, path: FilePath) -> Model:
        path = Path(path)
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(MOST_CHARACTERS + 1)
        except OSError as error:
            raise ModelError(f"cannot read the model: {error.strerror}", str(path)) from None
        return cls(text, name=str(path), folder=path.parent)

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    def sample(
        self,
        data: DataSource = None,
        *,
        inits: DataSource = None,
        monitor: Names | None = None,
        chains: int = Settings.chains,
        warmup: int | None = None,
        draws: int | None = None,
        thin: int = Settings.thin,
        seed: int | None = None,
        cores: int | None = None,
        ess: float = Settings.ess,
        max_sweeps: int | None = None,
        sampler: str = "auto",
        without: Names = (),
        eis_regressions: int | None = None,
        eis_draws: int = 1,
        out: FilePath | None = None,
        progress: bool = False,
    ) -> Fit:
        """Draw from the posterior. The options are those of `ppl run`.

        With no `draws`, the run lasts until it converges or reaches its cap. An unconverged fit
        issues a ConvergenceWarning, as does one cut short by Ctrl-C, which keeps its draws.
        """
        seed = random_seed() if seed is None else seed
        settings = Settings(seed, chains, warmup, draws, thin, cores, ess, max_sweeps)
        choices = _choices(sampler, without, eis_regressions, eis_draws)
        monitors = _monitors(monitor)
        if out is not None:
            check_destination(Path(out))
        graph = _bind(self._programs, data, settings.seed)
        compiled = _build(graph, choices, monitors, inits)
        if out is not None:
            check_file_size(compiled.layout, settings.chains * (settings.draws or LEAST_DRAWS))
        known = _distinct(graph.warnings, compiled.warnings)
        _warn(known)
        with closing(ProgressBar(sys.stderr)) as bar:
            fit = loop.sample(compiled, settings, [bar] if progress else [])
        fit = replace(
            fit,
            notes=_distinct(graph.notes, fit.notes),
            warnings=_distinct(known, compiled.warnings, fit.warnings),
        )
        if out is not None and fit.draws:
            fit.save(out)
        _warn(fit.warnings[len(known) :])
        if not fit.converged:
            warnings.warn(fit.caution, ConvergenceWarning, stacklevel=2)
        return fit

    def explain(
        self,
        data: DataSource = None,
        *,
        source: bool = False,
        monitor: Names | None = None,
        seed: int = 0,
        sampler: str = "auto",
        without: Names = (),
        eis_regressions: int | None = None,
        eis_draws: int = 1,
    ) -> str:
        """Which update each variable gets and why, or with `source` the generated code."""
        choices = _choices(sampler, without, eis_regressions, eis_draws)
        graph = _bind(self._programs, data, seed)
        compiled = _build(graph, choices, _monitors(monitor), None)
        _warn(_distinct(graph.warnings, compiled.warnings))
        return compiled.source() if source else compiled.explain()

    def check(self, data: DataSource = None, *, seed: int = 0) -> str:
        """Validate the model with its data, without sampling, and describe it."""
        graph = _bind(self._programs, data, seed)
        _warn(graph.warnings)
        return graph.describe()


def _bind(programs: tuple[Program, ...], data: DataSource, seed: int) -> Graph:
    from ppl.graph import bind

    _allow_deep_recursion()
    return bind(programs, load(data), whole_number("seed", seed))


def _build(
    graph: Graph, choices: Choices, monitors: list[Name | Index] | None, inits: DataSource
) -> CompiledModel:
    from ppl.run.build import build

    return build(graph, choices, monitors, load_starts(inits))


def _choices(sampler: str, without: Names, eis_regressions: int | None, eis_draws: int) -> Choices:
    from ppl.plan import Choices

    rules = {rule.strip() for rule in _joined("without", without).split(",")} - {""}
    return Choices(sampler, frozenset(rules), eis_regressions, eis_draws)


def _monitors(monitor: Names | None) -> list[Name | Index] | None:
    return None if monitor is None else parse_monitor(_joined("monitor", monitor))


def _joined(option: str, names: Names) -> str:
    try:
        return names if isinstance(names, str) else ",".join(names)
    except TypeError:
        raise OptionError(f"{option} must be a string or a list of strings") from None


def _allow_deep_recursion() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


def _distinct(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for group in groups for text in group))


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, ModelWarning, stacklevel=3)
