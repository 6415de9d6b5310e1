"""Effective samples per CPU second, beside JAGS if it is installed: race.py [CASE...].

Prints a Markdown table, and exits 1 if the two disagree on any posterior mean.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import shutil
import sys
import time
import warnings
from statistics import geometric_mean

import jags
import numpy as np
from cases import CASES, Case

import ppl
from ppl.graph.memory import cell_name
from ppl.results.diagnostics import mixing, standard_error

SECONDS = 3.0  # that each timed run aims to last
MOST_DISTANCE = 5.0  # standard errors between two means
LEAST_ESS = 100  # below it, a standard error is itself too unsure to judge by


def least_ess(cells: dict[str, np.ndarray]) -> float:
    draws = np.stack(list(cells.values()), axis=-1)
    found = mixing(draws, np.arange(len(cells)))
    return float(np.nanmin([found["bulk"], found["tail"]]))


def run_ppl(case: Case) -> tuple[ppl.Fit, float, bool, float]:
    """A timed fit and its CPU seconds; whether a default run converged, and its wall seconds."""
    model, options = ppl.Model(case.text), {"monitor": case.monitor, "seed": 1}
    start = time.perf_counter()
    default = model.sample(case.data, **options)
    waited, draws, cpu = time.perf_counter() - start, 500, 0.0
    while cpu < SECONDS / 2:
        draws, start = 2 * draws if cpu > SECONDS / 8 or not cpu else 6 * draws, time.process_time()
        fit = model.sample(case.data, draws=draws, **options)
        cpu = time.process_time() - start
    return fit, cpu, default.converged, waited


def race(name: str) -> tuple[float | None, bool]:
    case = CASES[name]()
    fit, cpu, converged, waited = run_ppl(case)
    ours = {
        cell_name(variable, tuple(k + 1 for k in index)): fit[variable][:, :, *index]
        for variable in case.monitor
        for index in np.ndindex(fit[variable].shape[2:])
    }
    rate, ratio, agrees, rest = least_ess(ours) / cpu, None, True, "| |"
    if shutil.which("jags"):  # it starts from draws of ours, so that it needs no long burn-in
        starts = [{variable: fit[variable][k, -1] for variable in case.monitor} for k in range(4)]
        theirs, their_cpu = jags.sample(case, starts, SECONDS)
        both = [np.array([cells[cell] for cell in ours]) for cells in (ours, theirs)]
        gaps = np.abs(both[0].mean((1, 2)) - both[1].mean((1, 2))) / np.hypot(
            *map(standard_error, both)
        )
        ratio = rate / (least_ess(theirs) / their_cpu)
        agrees = gaps.max() < MOST_DISTANCE or least_ess(theirs) < LEAST_ESS
        rest = f"{rate / ratio:,.0f} | {ratio:,.1f}{'' if agrees else ' (they disagree)'} |"
    print(
        f"| {name} | {waited:.1f}{'' if converged else ' (unconverged)'} | {rate:,.0f} | {rest}",
        flush=True,
    )
    return ratio, agrees


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Model | Default run, s | ppl | JAGS | Ratio |\n|---|--:|--:|--:|--:|")
    ratios, agreements = zip(*map(race, sys.argv[1:] or CASES), strict=True)
    if all(ratios):
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}")
    sys.exit(not all(agreements))
