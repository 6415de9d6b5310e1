"""Whether draws can be trusted, and if not, what lags and by how much."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ppl.results.cells import column_name, listing
from ppl.results.diagnostics import FEWEST_DRAWS, MOST_RANKED, mixing
from ppl.results.layout import Layout
from ppl.results.storage import pieces

RHAT_LIMIT = 1.01
DENSITY_RHAT_LIMIT = 1.05  # looser, since the log density is known at only a few hundred points
UNSETTLED_RHAT = 1.15  # above this, the chains have not yet found the same distribution
_FEWEST_DENSITIES = 32  # a chain, for the limit above to be beyond chance
_ABSURD = 1e100  # as a median, which heavy tails do not reach
_MOST_SIGHTED = 3
_RIVAL_DENSITY = 3.0  # a mode whose log density is this close may hold much of the mass
_SCREENED = 1_000

Sighting = tuple[int, float, float]  # a column, its median and the mean log density, over a time


@dataclass(frozen=True)
class Verdict:
    problems: tuple[str, ...]
    shortfall: float = 1.0  # about how many times as long the run needs to be
    unsettled: bool = False  # the draws show a transient, or chains that are far apart


def ranked_draws(chains: int, ess: float) -> int:
    """How many draws a chain to rank, so that an ESS of `ess` can show."""
    return max(MOST_RANKED, int(8 * ess / chains))


def have_settled(draws: np.ndarray, densities: np.ndarray) -> bool:
    """Whether a stretch of warm-up shows the chains in one place, and no longer travelling."""
    if _density_rhat(densities) > UNSETTLED_RHAT:
        return False
    records = mixing(draws, np.arange(draws.shape[2]), with_ess=False)
    return not (records["rhat"][~records["rare"]] > UNSETTLED_RHAT).any()


def sightings(draws: np.ndarray, densities: np.ndarray) -> list[Sighting]:
    """Where each half of each chain was, in the scalars on which the chains disagree most."""
    if min(densities.shape[1], draws.shape[1]) < FEWEST_DRAWS:
        return []
    rhat = mixing(draws, np.arange(draws.shape[2]), _SCREENED, with_ess=False)["rhat"]
    columns = [int(k) for k in np.argsort(-rhat)[:_MOST_SIGHTED] if rhat[k] > UNSETTLED_RHAT]
    halves = zip(np.array_split(draws, 2, 1), np.array_split(densities, 2, 1), strict=True)
    with np.errstate(invalid="ignore", over="ignore"):
        return [
            (column, float(np.median(chain[:, column])), float(own.mean()))
            for half, levels in halves
            for chain, own in zip(half, levels, strict=True)
            for column in columns
        ]


def lost_modes(
    layout: Layout, draws: np.ndarray, densities: np.ndarray, seen: Iterable[Sighting]
) -> list[str]:
    """A doubt if warm-up saw a place as dense as the kept draws, and far from them all.

    Warm-up lasts until the chains agree, which they also do once chance gathers them in one mode.
    """
    if min(densities.shape[1], draws.shape[1]) < FEWEST_DRAWS:
        return []
    extent = cache(lambda column: (draws[:, :, column].min(), draws[:, :, column].max()))
    with np.errstate(invalid="ignore", over="ignore"):
        for column, value, density in seen:
            low, high = extent(column)
            is_far = low < high and max(low - value, value - high) > (high - low) / 2
            if is_far and abs(density - densities.mean()) < _RIVAL_DENSITY:
                return [
                    f"in warm-up a chain stayed near {column_name(layout, column)} = {value:.3g}, "
                    "where the density is as high as at the kept draws, which never come near: "
                    "the posterior may have several modes"
                ]
    return []


def judge(layout: Layout, draws: np.ndarray, densities: np.ndarray, ess: float) -> Verdict:
    """Judge (chain, draw, column) draws, and log densities at (chain, point), against `ess`."""
    if draws.shape[1] < FEWEST_DRAWS and layout.width:
        return Verdict((f"fewer than {FEWEST_DRAWS} draws a chain cannot be checked",))
    columns, records = _laggards(draws, ess)
    problems = []
    shortfall, rhat = _shortfall(records, ess).max(initial=1), records["rhat"].max(initial=1)
    if len(columns):
        named = (
            f"{column_name(layout, column)} ({_complaint(record, ess)})"
            for column, record in zip(columns, records, strict=True)
        )
        problems.append(
            f"R-hat should be under {RHAT_LIMIT} and ESS at least {ess:,.0f}, but is not for "
            + listing(named, len(columns))
        )
    if (density_rhat := _density_rhat(densities)) > DENSITY_RHAT_LIMIT:
        problems.append(
            f"the log density drifts or differs between chains (R-hat {rhat_text(density_rhat)}): "
            "a chain may be stuck, or the posterior may have several modes or be improper"
        )
        shortfall = max(shortfall, (density_rhat - 1) / (DENSITY_RHAT_LIMIT - 1), 2)
    unsettled = max(rhat, density_rhat) > UNSETTLED_RHAT or _starts_badly(draws, columns, records)
    return Verdict(tuple(problems), float(shortfall), bool(unsettled))


def lasting_doubts(draws: np.ndarray, densities: np.ndarray) -> list[str]:
    """Faults that all chains share, which R-hat therefore cannot see."""
    if densities.shape[1] < FEWEST_DRAWS:
        return []
    if not np.isfinite(densities).any():
        return ["the log density is never finite: the posterior may be improper"]
    if (densities == densities[0, 0]).all():
        point = draws[0, 0]
        # A point of whole numbers can truly hold all the mass.
        fractional = (np.isfinite(point) & (point != np.round(point))).any()
        if fractional and np.array_equal(draws, np.broadcast_to(point, draws.shape), True):
            return ["the chains are stuck: no draw differs from the first"]
    return []


def stuck(layout: Layout, draws: np.ndarray, continuous: np.ndarray) -> list[str]:
    """A doubt about the columns that should be continuous but hold one value throughout."""
    if draws.shape[1] < FEWEST_DRAWS:
        return []
    suspects = continuous[(draws[:, -1, continuous] == draws[0, 0, continuous]).all(0)].tolist()
    columns = [column for column in suspects if (draws[:, :, column] == draws[0, 0, column]).all()]
    names = listing((column_name(layout, column) for column in columns), len(columns))
    return [f"the chains are stuck at one value of {names}"] if names else []


def drifted(layout: Layout, draws: np.ndarray, continuous: np.ndarray) -> list[str]:
    """A doubt about a continuous unknown that only the range of floats has stopped."""
    for column in continuous[(np.abs(draws[:, -1:, continuous]) > _ABSURD).any((0, 1))].tolist():
        if (size := np.quantile(np.abs(draws[:, :, column]), 0.5, method="lower")) > _ABSURD:
            name = column_name(layout, column)
            return [f"{name} has drifted to a size of {size:.0e}: the posterior may be improper"]
    return []


def not_finite(layout: Layout, draws: np.ndarray) -> list[str]:
    """A warning about the cells that have values, but not all of them finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(sum(draws[piece].sum() for piece in pieces(draws, layout.width))):
            return []
    finite, undefined = np.ones((2, layout.width), bool)
    for piece in pieces(draws, layout.width):
        finite &= np.isfinite(draws[piece]).all((0, 1))
        undefined &= np.isnan(draws[piece]).all((0, 1))
    columns = np.flatnonzero(~finite & ~undefined)
    names = listing((column_name(layout, int(column)) for column in columns), len(columns))
    return [f"some draws are infinite or NaN, in {names}"] if names else []


def rhat_text(rhat: float) -> str:
    return ">99" if rhat > 99 else f"{rhat:.3f}"


def _least_ess(records: np.ndarray) -> np.ndarray:
    return np.minimum(records["bulk"], records["common_tail"])


def _shortfall(records: np.ndarray, ess: float) -> np.ndarray:
    """ESS grows, and R-hat - 1 shrinks, in proportion to the length of a run."""
    wanted = np.where(records["rare"], 0, ess)  # the chains must still agree on a rare scalar
    return np.maximum(wanted / _least_ess(records), (records["rhat"] - 1) / (RHAT_LIMIT - 1))


def _laggards(draws: np.ndarray, ess: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns that miss a target, worst first, and their MIXING records."""
    chains, count, width = draws.shape
    columns = np.arange(width)
    screened = max(_SCREENED, int(4 * ess / chains))
    if count > 4 * screened:  # most scalars of a long run pass on a small share of their draws
        columns = columns[_shortfall(mixing(draws, columns, screened), ess) > 1]
    records = mixing(draws, columns, ranked_draws(chains, ess))
    shortfall = _shortfall(records, ess)
    lagging = np.flatnonzero(shortfall > 1)
    lagging = lagging[np.argsort(-shortfall[lagging], kind="stable")]
    return columns[lagging], records[lagging]


def _starts_badly(draws: np.ndarray, columns: np.ndarray, records: np.ndarray) -> bool:
    """Whether the worst scalar gains much ESS by losing its first draws, as in a transient."""
    later = mixing(draws[:, draws.shape[1] // 4 :], columns[:1])
    return bool((_least_ess(later) > 2 * _least_ess(records[:1])).any())


def _density_rhat(densities: np.ndarray) -> float:
    if densities.shape[1] < _FEWEST_DENSITIES:
        return 1.0
    # Rounded, so that a flat density is constant whatever its rounding errors.
    with np.errstate(over="ignore"):
        rounded = np.round(densities, 8)
    rhat = mixing(rounded[:, :, None], np.arange(1), with_ess=False)["rhat"][0]
    return 1.0 if np.isnan(rhat) else float(rhat)


def _complaint(record: np.ndarray, ess: float) -> str:
    parts = [f"R-hat {rhat_text(float(record['rhat']))}"] if record["rhat"] > RHAT_LIMIT else []
    if (least := _least_ess(record)) < ess:
        parts.append(f"ESS {int(least):,}")
    return ", ".join(parts)
