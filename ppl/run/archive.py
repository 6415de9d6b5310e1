"""A fit as one netCDF file, which docs/fits.md specifies. Every later release must open it."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from ppl import __version__
from ppl.data import Dataset, Datum
from ppl.errors import DataError, PplError
from ppl.results import netcdf, storage
from ppl.results.draws import Draws
from ppl.results.files import writing
from ppl.results.layout import Layout, Monitor, UpdateReport
from ppl.results.netcdf import layout_from_json, layout_to_json, read_draws, write_draws
from ppl.results.outcome import Outcome
from ppl.run.problem import ModelText, Problem
from ppl.run.settings import Settings
from ppl.run.snapshot import Snapshot

FORMAT = 1
_FACTS = ("seed", "warmup", "thin", "ess", "exact", "interrupted")
_TEXTS = ("notes", "problems", "warnings")
_SETTINGS = ("seed", "chains", "warmup", "draws", "thin", "ess", "max_sweeps", "states")
_LOG_DENSITY = Layout((Monitor.whole("lp"),))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Archive(Outcome):
    """An outcome, with all that is needed to continue or to analyse it."""

    problem: Problem
    observed: tuple[str, ...]  # the data that have a distribution
    settings: Settings
    choices: dict[str, Any]  # of the planner
    request: str  # a digest of the options
    plan: str
    states: Draws  # of the unknowns, after every `state_thin` kept sweeps
    state_thin: int
    latest: Draws  # where each chain stands
    densities: np.ndarray  # (chain, point), after every `density_thin` kept sweeps
    density_thin: int
    snapshot: Snapshot

    def _write_netcdf(self, path: Path) -> None:
        write(self, path)


def write(
    fit: Archive,
    path: Path,
    extra: Mapping[str, Draws] | None = None,
    spill: str | None = None,
    durable: bool = False,
) -> None:
    """`extra` holds further groups, with a draw for each state. `spill` names a file of draws."""
    with netcdf.created(path, durable) as root:
        fill(root, fit, extra or {}, spill)


def fill(root: Any, fit: Archive, extra: Mapping[str, Draws], spill: str | None = None) -> None:
    def numbers(count: int, every: int) -> np.ndarray:
        return np.arange(1, count + 1) * every // fit.thin - 1

    root.attrs.update(
        ppl_format=FORMAT,
        ppl_version=__version__,
        model=netcdf.plain(fit.problem.model.text),
        run=json.dumps(_header(fit, spill)),
    )
    if not spill:
        write_draws(root, "posterior", fit.layout, fit.matrix)
    probed = numbers(fit.densities.shape[1], fit.density_thin)
    write_draws(root, "sample_stats", _LOG_DENSITY, fit.densities[:, :, None], probed)
    groups: dict[str, dict[str, np.ndarray]] = {"constant_data": {}, "observed_data": {}}
    observed = frozenset(fit.observed)
    for name, values in fit.problem.values.items():
        groups[_data_group(name, observed)][netcdf.stored_name(name)] = values
    for name, arrays in groups.items():
        netcdf.write_arrays(root, name, arrays)
    for name, draws in {**extra, "ppl_states": fit.states}.items():
        every = fit.state_thin * (fit.states.draws // max(1, draws.draws))
        write_draws(root, name, draws.layout, draws.matrix, numbers(draws.draws, every))
    write_draws(root, "ppl_latest", fit.latest.layout, fit.latest.matrix)
    netcdf.write_arrays(root, "ppl_sampler", fit.snapshot.arrays)


def _data_group(name: str, observed: frozenset[str]) -> str:
    return "observed_data" if name in observed else "constant_data"


def _header(fit: Archive, spill: str | None) -> dict[str, Any]:
    def shape_of(draws: Draws) -> dict[str, Any]:
        return {"size": draws.matrix.shape[:2], "variables": layout_to_json(draws.layout)}

    data = fit.problem.data.items()
    return {
        **{name: getattr(fit, name) for name in (*_FACTS, *_TEXTS)},
        "model_name": fit.problem.model.name,
        "updates": [asdict(report) for report in fit.updates],
        "settings": {name: getattr(fit.settings, name) for name in _SETTINGS},
        "choices": fit.choices,
        "request": fit.request,
        "plan": fit.plan,
        "data": {name: datum.labels for name, datum in data if isinstance(datum, Datum)},
        "observed": fit.observed,
        "posterior": shape_of(fit),
        "ppl_states": shape_of(fit.states),
        "ppl_latest": shape_of(fit.latest),
        "state_thin": fit.state_thin,
        "density_thin": fit.density_thin,
        "spill": spill,
        "snapshot": {
            "fingerprint": fit.snapshot.fingerprint,
            "fields": fit.snapshot.fields,
            "arrays": list(fit.snapshot.arrays),
        },
    }


def read(path: Path) -> Archive:
    import h5py

    try:
        file = path.open("rb")
    except OSError as error:
        raise DataError(f"cannot read the fit: {error.strerror}", str(path)) from None
    try:
        if not path.stat().st_size:
            file.close()
            hint = "a run that is killed in its first seconds has saved nothing: run it again"
            raise DataError("this is not a fit: the file is empty", str(path), hint)
        with file, h5py.File(file, "r") as root:
            if root.attrs["ppl_format"] > FORMAT:
                message = f"this fit is in the newer format of ppl {root.attrs['ppl_version']}"
                raise DataError(message, str(path), "upgrade ppl")
            return _read(root, path)
    except PplError:
        raise
    except Exception as error:  # h5py has no one error for a damaged file
        hint = "a fit is the .nc file that a run saves; .npz and .csv files hold only draws"
        raise DataError("this is not a fit, or it is damaged", str(path), hint) from error


def _read(root: Any, path: Path) -> Archive:
    header = json.loads(root.attrs["run"])

    def allocate(shape: storage.Shape) -> np.ndarray:
        if not storage.is_large(shape):
            return storage.allocate(shape)
        with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
            return storage.mapped(file, shape)

    def draws_in(group: str) -> Draws:
        layout, size = layout_from_json(header[group]["variables"]), header[group]["size"]
        if group == "posterior" and header["spill"]:
            matrix = _spilt(path, header["spill"], size, layout.width)
        else:
            matrix = read_draws(root[group], layout, size, allocate)
        matrix.flags.writeable = False
        return Draws(layout, matrix)

    observed, snapshot = frozenset(header["observed"]), header["snapshot"]
    data: Dataset = {}
    for name, labels in header["data"].items():
        values = root[_data_group(name, observed)][netcdf.stored_name(name)]
        data[name] = Datum(np.asarray(values[()], float), str(path), tuple(labels))
    model = ModelText(header["model_name"], root.attrs["model"])
    arrays = {name: root["ppl_sampler"][name][()] for name in snapshot["arrays"]}
    posterior = draws_in("posterior")
    return Archive(
        posterior.layout,
        posterior.matrix,
        **{name: header[name] for name in (*_FACTS, "choices", "request", "plan")},
        **{name: tuple(header[name]) for name in _TEXTS},  # type: ignore[arg-type]
        updates=tuple(UpdateReport(**report) for report in header["updates"]),
        problem=Problem(model, data, header["seed"]),
        observed=tuple(header["observed"]),
        settings=Settings(**header["settings"]),
        states=draws_in("ppl_states"),
        state_thin=header["state_thin"],
        latest=draws_in("ppl_latest"),
        densities=root["sample_stats"]["lp"][()],
        density_thin=header["density_thin"],
        snapshot=Snapshot(snapshot["fingerprint"], snapshot["fields"], arrays),
    )


def spill_path(path: Path, token: str) -> Path:
    """The file beside a checkpoint in which an unfinished run holds draws too many for memory."""
    return path.with_name(f"{path.name}.{token}.draws")


def _spilt(path: Path, token: str, size: list[int], width: int) -> np.ndarray:
    if not re.fullmatch(r"\w+", token):
        raise ValueError(token)
    spill, (chains, count) = spill_path(path, token), size
    try:
        file: IO[bytes] = spill.open("rb")
    except OSError as error:
        message = f"cannot read {spill.name}, which holds this run's draws: {error.strerror}"
        raise DataError(message, str(path), "keep the two files together") from None
    with file:
        room = spill.stat().st_size // (8 * chains * width)
        return storage.mapped(file, (chains, room, width))[:, :count]
