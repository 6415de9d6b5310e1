"""The run loop: chains advance together, a batch at a time, in threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import repeat

import numpy as np

from ppl.results.fit import Fit
from ppl.results.verdict import not_finite
from ppl.run.policy import Policy, room_for_draws
from ppl.run.sampler import Chain, Sampler
from ppl.run.settings import Settings
from ppl.run.state import Phase, RunState, Stretch, allocate

_BATCH_SECONDS = 0.2  # between chances to report progress and to stop
_THREAD_SECONDS = 0.01  # a shorter batch is not worth handing to threads
_MOST_GROWTH = 30

#: Called after each batch, when the state is consistent.
Observer = Callable[[RunState], None]


def sample(sampler: Sampler, settings: Settings, observers: Iterable[Observer] = ()) -> Fit:
    """Run the chains to the end. Ctrl-C, once they have started, returns the draws so far."""
    layout = sampler.layout
    allocate(settings.chains, room_for_draws(settings, layout), layout.width)  # refuse it now
    with ThreadPoolExecutor(settings.threads, "ppl-chain") as pool:
        chains = start_chains(sampler, settings, pool)
        state = RunState(
            settings,
            [chain.memory for chain in chains],
            [chain.rng for chain in chains],
            Stretch(allocate(settings.chains, 0, layout.width), settings.thin, 0),
        )
        policy = Policy(sampler, chains, state)
        try:
            policy.begin()
            carry_on(policy, pool, list(observers))
        except KeyboardInterrupt:
            pool.shutdown(cancel_futures=True)
    return _fit(sampler, state)


def start_chains(sampler: Sampler, settings: Settings, pool: Executor) -> list[Chain]:
    seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains)
    first, *others = (np.random.Generator(np.random.SFC64(seed)) for seed in seeds)
    chain = sampler.start(0, first)  # alone, since it compiles the model
    return [chain, *pool.map(sampler.start, range(1, settings.chains), others)]


def carry_on(policy: Policy, pool: Executor, observers: list[Observer]) -> None:
    """Run from any consistent state to the end.

    The clock sizes the batches, since counted work is too rough to promise a prompt stop.
    Draws do not depend on where a batch ends.
    """
    state, chains = policy.state, policy.chains
    batch, pace = 1, 0.0  # sweeps, and seconds for each
    while state.phase is not Phase.DONE:
        stretch = state.stretch
        if stretch.done == stretch.goal:
            policy.proceed()
            if state.stretch is not stretch:  # its sweeps may cost much more
                batch = 1
            continue
        sweeps = min(batch, stretch.goal - stretch.done)
        threaded = state.settings.threads > 1 and sweeps * pace > _THREAD_SECONDS
        began = time.perf_counter()
        arguments = range(len(chains)), chains, repeat(stretch.done + sweeps)
        list(pool.map(stretch.fill, *arguments) if threaded else map(stretch.fill, *arguments))
        stretch.done += sweeps
        pace = max(time.perf_counter() - began, 1e-9) / sweeps
        batch = max(1, min(int(_BATCH_SECONDS / pace), _MOST_GROWTH * sweeps))
        for observer in observers:
            observer(state)


def _fit(sampler: Sampler, state: RunState) -> Fit:
    stretch, settings = state.stretch, state.settings
    warming = state.phase is Phase.WARMUP
    draws = stretch.draws[:, :0] if warming else stretch.draws
    draws.flags.writeable = False
    if state.verdict is None:
        when = "during warm-up" if warming else f"after {draws.shape[1]:,} draws a chain"
        problems: tuple[str, ...] = (f"the run was interrupted {when}",)
    else:
        problems = state.verdict.problems
    return Fit(
        sampler.layout,
        draws,
        seed=settings.seed,
        warmup=state.sweeps if warming else state.warmup,
        thin=settings.thin if warming else stretch.thin,
        ess=settings.ess,
        exact=sampler.exact,
        interrupted=state.verdict is None,
        problems=problems,
        warnings=(*state.review.warnings, *not_finite(sampler.layout, draws)),
        notes=tuple(sampler.notes),
        updates=tuple(state.review.reports),
    )
