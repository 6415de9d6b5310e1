"""Optimisation by L-BFGS: all the way to a mode, or only as far as the bulk of the density."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ppl.plan.hamiltonian.density import Density, Unconstrained

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_MEMORY = 8
_LINE_SEARCH_TRIALS = 30
_LONGEST_BOUNDED_MOVE = 3.0  # in a log or logit; a longer one may land on a plateau
_WIDEST_BOUNDED_SCALE = 2.0
_PROBE = 1e-4  # the length of a finite difference, in units of the scale
_BULK_ROUNDS = (3, 4, 6, 9, 13, 20, 30, 45, 70, 100)
_MODE_ROUNDS = (5, 10, 20, 40, 100, 200, 500, 1000, 2000)
_MOST_ROUNDS, _CLIFF, _STALE = 200, 1e4, 1e-2
_EDGE = 300.0  # a log or logit that has run this far was stopped only by underflow
_NEWTON_SIZE, _NEWTON_STEPS = 300, 20


@dataclass(frozen=True, eq=False)
class Mode:
    values: np.ndarray  # of the density's cells
    log_density: float
    converged: bool  # false if, for one, the density grows without limit


@dataclass(frozen=True, eq=False)
class Waypoint:
    q: np.ndarray
    height: float
    gradient: np.ndarray
    scale: np.ndarray  # about 1 / sqrt(curvature) in each coordinate

    @property
    def steepness(self) -> float:
        return np.square(self.gradient * self.scale).sum()

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the mass nearby, which stays level down the neck of a funnel."""
        return self.height + np.log(self.scale).sum()


@np.errstate(all="ignore")
def find_mode(density: Density, v: np.ndarray, rng: np.random.Generator, jacobian: bool) -> Mode:
    """Move the model's state to the local mode above it."""
    target = Unconstrained(density, v, rng, jacobian)
    *_, top = _climb(target, target.enter(), density.bounded, _MODE_ROUNDS, 1e-12, rng)
    for _ in range(_NEWTON_STEPS if density.size <= _NEWTON_SIZE else 0):
        factor = laplace_factor(target, top)
        higher = _line_search(target, top, factor @ (top.gradient @ factor), density.bounded)
        if higher is None:
            break
        top = higher
    target.leave(top.q)
    interior = np.abs(top.q[density.bounded]).max(initial=0.0) < _EDGE
    converged = np.isfinite(top.height) and top.steepness < 1e-4 and interior
    return Mode(v[density.cells], top.height, bool(converged))


def find_bulk(
    objective: Objective, q: np.ndarray, bounded: np.ndarray, rng: np.random.Generator
) -> Waypoint:
    """The first point on the way up that has about as much mass nearby as any.

    Typical points lie about size / 2 below the mode. Stopping there keeps chains apart, and
    judging by mass keeps them out of a narrow spike.
    """
    slack = 2.0 + 0.5 * len(q)
    path: list[Waypoint] = []
    for point in _climb(objective, q, bounded, _BULK_ROUNDS, 0.1, rng):
        path.append(point)
        if len(path) > 3 and point.log_mass < path[-3].log_mass + 0.1 * slack:
            break
    enough = max(point.log_mass for point in path) - slack
    return next(point for point in path if point.log_mass >= enough)


def laplace_factor(objective: Objective, point: Waypoint) -> np.ndarray:
    """A matrix A for which A A' is the inverse of the curvature, made positive definite."""
    moved = [objective(point.q + move) for move in np.diag(_PROBE * point.scale)]
    curvature = np.array([point.gradient - gradient for _, gradient in moved], ndmin=2)
    if not (moved and np.isfinite(curvature).all() and min(m[0] for m in moved) > -np.inf):
        return np.diag(point.scale)
    curvature *= point.scale / _PROBE
    values, vectors = np.linalg.eigh(0.5 * (curvature + curvature.T))
    # A flat or convex direction says that the density is far from normal, and not that it is wide.
    floor = 1e-10 if values[0] > 1e-10 else 0.1
    return point.scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), floor))


def _climb(
    objective: Objective,
    q: np.ndarray,
    bounded: np.ndarray,
    rounds: tuple[int, ...],
    tolerance: float,
    rng: np.random.Generator,
) -> Iterator[Waypoint]:
    """The start, and the end of each round of L-BFGS, which begins by measuring the scales."""
    point = Waypoint(q, *objective(q), np.ones(len(q)))
    point = _rescale(objective, point, bounded, 6, rng)
    yield point
    lengths = list(rounds)
    for _ in range(_MOST_ROUNDS):
        height, steepness = point.height, point.steepness
        # On the wall of an exponential, the scales are stale once the slope has fallen this far.
        stale = _STALE * steepness if steepness > _CLIFF * len(q) else -1.0
        point = _ascend(objective, point, bounded, lengths[0], 1e-3 * tolerance, stale)
        if not point.steepness < stale:
            lengths.pop(0)
        point = _rescale(objective, point, bounded, 2, rng)
        yield point
        if not (lengths and point.height - height > tolerance):
            return


def _rescale(
    objective: Objective, point: Waypoint, bounded: np.ndarray, steps: int, rng: np.random.Generator
) -> Waypoint:
    """Equilibrate the curvature H, by steps towards rows of unit length in diag(s) H diag(s)."""
    scale = point.scale
    widest = np.where(bounded, _WIDEST_BOUNDED_SCALE, 10.0 * np.maximum(scale, np.abs(point.q)))
    for _ in range(steps):
        signs = 2.0 * (rng.random((3, len(scale))) < 0.5) - 1.0
        moved = [objective(q) for q in point.q + _PROBE * scale * signs]
        changes = [gradient - point.gradient for height, gradient in moved if height > -np.inf]
        if not changes:
            scale = 0.1 * scale
            continue
        rows = np.sqrt(np.square(changes).mean(axis=0)) * scale / _PROBE
        scale = np.minimum(scale / np.sqrt(np.fmin(rows, 1e12)), widest)
        scale = np.maximum(scale, 1e-11 * np.abs(point.q))  # a probe must outlast rounding
    return Waypoint(point.q, point.height, point.gradient, scale)


def _ascend(
    objective: Objective,
    point: Waypoint,
    bounded: np.ndarray,
    iterations: int,
    tolerance: float,
    stale: float,
) -> Waypoint:
    """L-BFGS, preconditioned by the point's scale."""
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    variance, stretch = point.scale**2, 1.0
    for _ in range(iterations):
        direction, shares = point.gradient.copy(), []
        for move, change, product in reversed(pairs):
            shares.append(move @ direction / product)
            direction -= shares[-1] * change
        direction *= stretch * variance
        for move, change, product in pairs:
            direction += (shares.pop() - change @ direction / product) * move
        if direction @ point.gradient < tolerance:
            break
        higher = _line_search(objective, point, direction, bounded)
        if higher is None:
            break
        move, change = higher.q - point.q, point.gradient - higher.gradient
        if (product := move @ change) > 0:
            pairs.append((move, change, product))
            stretch = product / (change @ (variance * change))
        point = higher
        if point.steepness < stale:
            break
    return point


def _line_search(
    objective: Objective, point: Waypoint, direction: np.ndarray, bounded: np.ndarray
) -> Waypoint | None:
    """A higher point along the direction, where the slope has mostly gone if one is found."""
    slope = direction @ point.gradient
    longest = _LONGEST_BOUNDED_MOVE / np.abs(direction[bounded]).max(initial=0.0)
    trusted = (1.0 + np.abs(point.q) + 1e3 * point.scale) / np.abs(direction)
    length, best, overshot = trusted.min(initial=min(1.0, longest)), None, False
    for _ in range(_LINE_SEARCH_TRIALS if slope > 1e-15 * abs(point.height) else 0):
        q = point.q + length * direction
        height, gradient = objective(q)
        if height > point.height + 1e-4 * length * slope and np.isfinite(gradient).all():
            best = Waypoint(q, height, gradient, point.scale)
            if overshot or length >= longest or gradient @ direction < 0.3 * slope:
                break
            length = min(3.0 * length, longest)
        elif best is not None:
            break
        else:
            length, overshot = 0.25 * length, True
    return best
