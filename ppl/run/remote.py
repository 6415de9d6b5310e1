"""Chains whose sweeps run in an executor's workers, a batch at a time.

Workers keep nothing that matters between batches, and every decision is taken here, so the draws
are those of a local run.
"""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl.errors import OptionError, PplError
from ppl.run.build import CompiledModel
from ppl.run.job import Job
from ppl.run.sampler import Chain, Request
from ppl.run.snapshot import generator_from

BATCH_SECONDS = 3.0  # long enough to repay the journey
_MOST_KEPT = 4

_lock = threading.Lock()
_compiled: OrderedDict[str, CompiledModel] = OrderedDict()  # in a worker, by the recipe's key


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a worker needs to build the same sampler."""

    job: Job
    size: int  # of the part of a chain's memory that travels
    identity: str
    key: str = field(default_factory=lambda: os.urandom(16).hex())

    def compiled(self) -> CompiledModel:
        with _lock:
            if self.key not in _compiled:
                built = self.job.compiled()
                if built.identity != self.identity:
                    message = "a worker compiles this model differently"
                    raise OptionError(message, hint="install the same release of ppl everywhere")
                _compiled[self.key] = built
                if len(_compiled) > _MOST_KEPT:
                    _compiled.popitem(last=False)
            return _compiled[self.key]


class RemoteChain:
    """A local chain, which tunes itself here and sends its sweeps away."""

    def __init__(self, chain: Chain, recipe: Recipe, executor: Executor) -> None:
        self.memory, self.rng, self.state_rng = chain.memory, chain.rng, chain.state_rng
        self._chain, self._recipe, self._executor = chain, recipe, executor

    def run(self, done: int, stop: int, requests: Sequence[Request]) -> None:
        wanted = [(request.rows.shape, request.every) for request in requests]
        memory = self.memory[: self._recipe.size]
        task = self._recipe, memory, _generators(self), done, stop, wanted
        try:
            memory[:], states, results = self._executor.submit(_run, *task).result()
        except Exception as error:  # each executor has errors of its own
            hint = "a run that is saved to a file can be resumed from its last checkpoint"
            raise worker_failure(error, hint) from error
        self.rng.bit_generator.state, self.state_rng.bit_generator.state = states
        for request, rows in zip(requests, results, strict=True):
            request.rows[:] = rows

    def open_window(self, sweeps: int) -> None:
        self._chain.open_window(sweeps)

    def close_window(self, last: bool) -> None:
        self._chain.close_window(last)

    def work(self) -> float:
        return self._chain.work()


def worker_failure(error: Exception, hint: str) -> PplError:
    if isinstance(error, PplError):
        return error
    return PplError(
        f"the worker failed: {type(error).__name__}: {error}".splitlines()[0], hint=hint
    )


def _generators(chain: Chain) -> list[Any]:
    return [chain.rng.bit_generator.state, chain.state_rng.bit_generator.state]


def _run(
    recipe: Recipe,
    memory: np.ndarray,
    generators: list[Any],
    done: int,
    stop: int,
    wanted: list[tuple[tuple[int, ...], int]],
) -> tuple[np.ndarray, list[Any], list[np.ndarray]]:
    compiled = recipe.compiled()
    chain = compiled.chain(compiled.blank(), *map(generator_from, generators))
    chain.memory[: recipe.size] = memory
    requests = [Request(np.empty(shape), every) for shape, every in wanted]
    chain.run(done, stop, requests)
    return chain.memory[: recipe.size], _generators(chain), [request.rows for request in requests]
