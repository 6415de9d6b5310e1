"""Runs JAGS's command line on a case."""

import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cases import Case

CHAINS = 4


def r_dump(data: dict) -> str:
    lines = []
    for name, value in data.items():
        array = np.asarray(value, float)
        text = f"c({', '.join(map(repr, array.ravel('F').tolist())).replace('nan', 'NA')})"
        lines.append(
            f'"{name}" <- '
            + (f"structure({text}, .Dim = c{array.shape})" if array.ndim > 1 else text)
        )
    return "\n".join(lines) + "\n"


def _cpu_of(folder: Path, script: list[str]) -> float:
    (folder / "script").write_text("\n".join([*script, "exit\n"]))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(["jags", "script"], cwd=folder, check=True, capture_output=True, timeout=600)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sample(case: Case, starts: list[dict], seconds: float) -> tuple[dict[str, np.ndarray], float]:
    """(chain, draw) arrays by cell, and the CPU seconds of sampling: building the model is free."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "model.bug").write_text(case.text)
        (folder / "data.R").write_text(r_dump(case.data))
        setup = ["load glm", "model in model.bug", "data in data.R", f"compile, nchains({CHAINS})"]
        for k, start in enumerate(starts, 1):
            seed = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {k}\n'
            (folder / f"start{k}.R").write_text(r_dump(start) + seed)
            setup.append(f"parameters in start{k}.R, chain({k})")
        setup.append("initialize")
        building = _cpu_of(folder, setup)
        each = max(_cpu_of(folder, [*setup, "update 50"]) - building, 0.01) / 50
        draws = int(np.clip(seconds / each, 400, 20_000))
        monitors = [f"monitor {name}" for name in case.monitor]
        cpu = _cpu_of(
            folder, [*setup, f"update {draws // 4}", *monitors, f"update {draws}", "coda *"]
        )
        chains = np.array(
            [np.loadtxt(folder / f"CODAchain{k + 1}.txt", usecols=1) for k in range(CHAINS)]
        )
        index = (line.split() for line in (folder / "CODAindex.txt").read_text().splitlines())
        return {
            cell: chains[:, int(first) - 1 : int(last)] for cell, first, last in index
        }, cpu - building
