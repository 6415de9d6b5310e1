"""The Python interface."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl.analysis.fit import Fit, conduct
from ppl.data import DataSource, load, load_starts
from ppl.errors import ConvergenceWarning, ModelError, ModelWarning, OptionError, PplError
from ppl.plan import Choices
from ppl.results.cells import listing
from ppl.results.files import FilePath
from ppl.run.destination import Destination, interval_of
from ppl.run.job import Job
from ppl.run.names import Names, joined, monitors_in, names_in
from ppl.run.problem import ModelText, Problem
from ppl.run.session import Means, Session, without_repeats
from ppl.run.settings import Settings, random_seed, whole_number
from ppl.run.streaming import can_stream
from ppl.syntax import read_source

if TYPE_CHECKING:
    from ppl.analysis.batch import Datasets, Result
    from ppl.analysis.simulate import Simulation
    from ppl.results.calibration import Calibration
    from ppl.run.embedding import Likelihood, LogDensity, Mode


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
        self.text, self.name = text, name
        self._model = ModelText.parse(name, text, None if folder is None else Path(folder))

    @classmethod
    def from_file(cls, path: FilePath) -> Model:
        path = Path(path)
        return cls(read_source(path).text, name=str(path), folder=path.parent)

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
        states: int | None = None,
        sampler: str = "auto",
        without: Names = (),
        eis_regressions: int | None = None,
        eis_draws: int = 1,
        out: FilePath | None = None,
        checkpoint: float | None = None,
        executor: Executor | None = None,
        progress: bool = False,
        stream: bool = False,
    ) -> Fit:
        """Draw from the posterior. The options are those of `ppl run`.

        With no `draws`, the run lasts until it converges or reaches its cap. An unconverged fit
        issues a ConvergenceWarning, as does one cut short by Ctrl-C, which keeps its draws.
        With `stream`, the draws go straight to an .npz file, and the fit holds none.
        """
        destination = None if out is None else Destination(Path(out), checkpoint)
        if stream and not can_stream(out, draws):
            raise OptionError("stream needs a number of draws, and an .npz file as out")
        job = self._job(
            data,
            inits=inits,
            monitor=monitor,
            seed=seed,
            sampler=sampler,
            without=without,
            eis_regressions=eis_regressions,
            eis_draws=eis_draws,
            chains=chains,
            warmup=warmup,
            draws=draws,
            thin=thin,
            cores=cores,
            ess=ess,
            max_sweeps=max_sweeps,
            states=states,
        )
        session = Session(job, Means(destination, executor, progress, stream))
        return conduct(session, session.start)

    def sample_many(self, datasets: Datasets, **options: Any) -> dict[str, Result] | list[Result]:
        """A fit for each data set, or the PplError that it caused: in a list, or by name.

        The options are those of `sample_each`. Failures issue one ModelWarning between them, and
        unconverged fits one ConvergenceWarning.
        """
        from ppl.analysis.batch import named

        sets = named(datasets)
        found = {name: result for name, result, _ in self.sample_each(sets, **options)}
        results = {name: found[name] for name in sets}
        failed = [name for name, result in results.items() if isinstance(result, PplError)]
        lagging = [n for n, fit in results.items() if isinstance(fit, Fit) and not fit.converged]
        for names, what, category in (
            (failed, "these data sets could not be fitted", ModelWarning),
            (lagging, "the fits to these data sets have not converged", ConvergenceWarning),
        ):
            if names:
                warnings.warn(f"{what}: {listing(names, len(names))}", category, stacklevel=2)
        return results if hasattr(datasets, "keys") else list(results.values())

    def sample_each(
        self,
        datasets: Datasets,
        *,
        shared: DataSource = None,
        out: FilePath | None = None,
        cores: int | None = None,
        checkpoint: float | None = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> Iterator[tuple[str, Result, bool]]:
        """As each fit finishes: its name, it or its error, and whether `out` already held it.

        `shared` data are added to every data set. `out` is a folder, with a file for each fit.
        The other options are those of `sample`.
        """
        from ppl.analysis.batch import Batch, named

        job = self._job(shared, cores=1, **options)
        cores = None if cores is None else whole_number("cores", cores)
        folder, seeded = None if out is None else Path(out), options.get("seed") is not None
        batch = Batch(job, seeded, folder, executor, cores, interval_of(checkpoint))
        return batch.run(named(datasets))

    def simulate(
        self,
        data: DataSource = None,
        *,
        parameters: DataSource = None,
        observe: Names = (),
        monitor: Names | None = None,
        draws: int = 1000,
        seed: int | None = None,
    ) -> Simulation:
        """Draws from the prior, with any `parameters` held at their values.

        The outcomes, which `observe` may name, are drawn even where the data give them.
        """
        from ppl.analysis.simulate import simulate

        choices = names_in("observe", observe), monitors_in(monitor), whole_number("draws", draws)
        return simulate(self._problem(data, seed), load(parameters), *choices)

    def explain(
        self, data: DataSource = None, *, source: bool = False, seed: int = 0, **options: Any
    ) -> str:
        """Which update each variable gets and why, or with `source` the generated code.

        The options are those of `sample`.
        """
        compiled = self._job(data, seed=seed, **options).compiled()
        _warn(without_repeats(compiled.graph.warnings, compiled.warnings))
        return compiled.source() if source else compiled.explain()

    def check(self, data: DataSource = None, *, seed: int = 0) -> str:
        """Validate the model with its data, without sampling, and describe it."""
        graph = self._problem(data, seed).bind()
        _warn(graph.warnings)
        return graph.describe()

    def calibrate(
        self,
        data: DataSource = None,
        *,
        replicates: int = 200,
        monitor: Names | None = None,
        **options: Any,
    ) -> Calibration:
        """Fit data simulated from the prior, and test that the true values rank uniformly.

        The options are `seed`, and those of `sample` that choose the updates.
        """
        from ppl.analysis.calibrate import calibrate

        return calibrate(self._job(data, monitor=monitor, **options), replicates)

    def log_density(
        self, data: DataSource = None, *, jacobian: bool = True, seed: int = 0
    ) -> LogDensity:
        """The log posterior and its gradient, as a function of an unbounded vector."""
        from ppl.run.embedding import LogDensity

        return LogDensity(self._problem(data, seed).bind(), seed, jacobian)

    def mode(self, data: DataSource = None, *, seed: int = 0) -> Mode:
        """The peak of the posterior density of the model's own variables."""
        return self.log_density(data, jacobian=False, seed=seed).climb()

    def likelihood(
        self,
        data: DataSource = None,
        *,
        eis_regressions: int | None = None,
        eis_draws: int = 1,
        seed: int = 0,
    ) -> Likelihood:
        """The log likelihood of the parameters, with a latent series integrated out by EIS."""
        from ppl.run.embedding import Likelihood

        choices = Choices(eis_regressions=eis_regressions, eis_draws=eis_draws)
        return Likelihood(self._problem(data, seed).bind(), choices, seed)

    def _problem(self, data: DataSource, seed: int | None) -> Problem:
        seed = random_seed() if seed is None else whole_number("seed", seed)
        return Problem(self._model, load(data), seed)

    def _job(
        self,
        data: DataSource,
        *,
        inits: DataSource = None,
        monitor: Names | None = None,
        seed: int | None = None,
        sampler: str = "auto",
        without: Names = (),
        eis_regressions: int | None = None,
        eis_draws: int = 1,
        **settings: Any,
    ) -> Job:
        rules = frozenset(names_in("without", without))
        choices = Choices(sampler, rules, eis_regressions, eis_draws)
        monitors_in(monitor := None if monitor is None else joined("monitor", monitor))
        problem = self._problem(data, seed)
        return Job(
            problem, choices, monitor, load_starts(inits), Settings(problem.seed, **settings)
        )


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, ModelWarning, stacklevel=3)
