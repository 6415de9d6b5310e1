"""What must hold of every model, checked on uncompiled code in which every index is tested."""

import random
from collections import Counter
from itertools import product

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from trust.generator import render
from trust.rewrites import REWRITES, split_loop

from ppl.data import load
from ppl.errors import Source
from ppl.expr.ragged import join
from ppl.graph import bind
from ppl.jit import Schedule
from ppl.kernels import sites
from ppl.plan import RULES, Choices, make_plan
from ppl.plan.gradient import gradient_runs, rough_cells
from ppl.plan.target import cells_of
from ppl.syntax import parse

#: With only these rules every node stays in the chain, so the target is the joint density.
JOINT = Choices(
    "auto",
    frozenset(RULES) - {"conjugate", "gaussian-block", "enumerate", "sums", "merge", "sparse"},
)
SUMMED = Choices("auto", frozenset(RULES) - {"forced", "sum-out", "merge", "nuts"})
MOST_TERMS = 5000  # in a sum over the values of discrete nodes
STEP = 1e-6
BASES = {
    sites.POWER: np.power,
    sites.LOG: lambda x, _: np.log(x),
    sites.LOG_COMPLEMENT: lambda x, _: np.log1p(-x),
    sites.EXP: lambda x, power: np.exp(power * x),
}


class Planned:
    """A planned model. A state is a vector of values, one for each of the case's unknowns."""

    def __init__(self, case, choices=JOINT, lines=None, names=None):
        self.case, names = case, names or {}
        data = {names.get(name, name): values for name, values in case.data.items()}
        text = render(lines or case.lines)
        self.graph = bind(parse(Source("generated.bug", text)), load(data), 0, rolled=True)
        self.plan = make_plan(self.graph, choices)
        self.target, self.memory = self.plan.target, self.graph.memory
        variables = [self.memory.variables[names.get(name, name)] for name, _ in case.states]
        self.addresses = np.array(
            [
                variable.base
                + sum((k - 1) * s for k, s in zip(index, variable.strides, strict=False))
                for variable, (_, index) in zip(variables, case.states, strict=True)
            ]
        )
        self.states = np.array([*case.states.values()]).T
        self.refresh = Schedule(self.target.refresh_all())
        self.density = Schedule(self.target.log_density())

    def place(self, state):
        """A chain's memory, in which the data may have fixed or determined some of the state."""
        v, is_free = self.memory.initial(), ~self.memory.known[self.addresses]
        v[self.addresses[is_free]] = state[is_free]
        self.refresh.interpret(v, None)
        return v

    def log_density(self, v):
        """No sampler leaves the bounds of a cell, so the compiled density may omit their tests."""
        cells = cells_of(self.target.latents)
        if ((v[cells] < self.memory.lower[cells]) | (v[cells] > self.memory.upper[cells])).any():
            return -np.inf
        return _zero_if_invalid(self.density.interpret(v, None))

    def kinds(self):
        """For each unknown: drawn from a closed form, enumerated, or neither."""
        kinds = np.zeros(len(self.memory.values), "U11")
        for update in self.plan.updates:
            kinds[update.cells] = next((k for k in ("conjugate", "enum") if k in update.method), "")
        return kinds[self.addresses].tolist()


def _zero_if_invalid(log_density):
    return -np.inf if np.isnan(log_density) else log_density


class Claims:
    """Statements that a sum of joint log densities has some value. One pass checks them all."""

    def __init__(self, case):
        self.case, self.claims = case, []

    def difference(self, what, after, before, value, tolerance=1e-7):
        self.claims.append((what, [(after, before, 1.0)], value, tolerance))

    def slope(self, what, here, step, value):
        """Richardson's extrapolation of two central differences, whose error is O(step^4)."""
        terms = [
            (here + k * step, here - k * step, w / STEP) for k, w in ((0.5, 4 / 3), (1, -1 / 6))
        ]
        self.claims.append((what, terms, value, 1e-4))

    def check(self):
        states = np.array(
            [state for claim in self.claims for term in claim[1] for state in term[:2]]
        )
        joint = self.case.reference.log_density(dict(zip(self.case.states, states.T, strict=True)))
        pairs = iter(joint.reshape(-1, 2))
        for what, terms, value, tolerance in self.claims:
            expected = 0.0
            for (_, _, scale), (after, before) in zip(terms, pairs, strict=False):
                assert np.isfinite(before), f"{what}: the reference finds the state impossible"
                expected += (after - before) * scale
            if not (len(terms) == 1 and expected < -500 and value < -500):  # either may underflow
                assert_allclose(value, expected, tolerance, tolerance, err_msg=what)
        return Counter(claim[0].partition(":")[0] for claim in self.claims)


def claim_density(model, claims, what="density"):
    first, *others = map(model.place, model.states)
    assert_allclose(
        first[model.addresses], model.states[0], err_msg="a possible value is ruled out"
    )
    here = model.log_density(first)
    for v in others:
        claims.difference(what, v[model.addresses], model.states[0], model.log_density(v) - here)


def smooth_slopes(model):
    """For each smooth node: a small step along which it stays valid, and the predicted rise."""
    target, memory = model.target, model.memory
    smooth = memory.mask(cells_of(target.latents)) & memory.continuous & ~rough_cells(target)
    if not (cells := np.flatnonzero(smooth)).size:
        return
    runs, base = gradient_runs(target, target.blanket(cells))
    v = model.place(model.states[0])
    Schedule(runs).interpret(v, None)
    for latent in target.latents:
        for node in np.split(latent.cells.items, latent.cells.offsets[1:-1]):
            if smooth[node].all():
                moved = np.isin(model.addresses, node)
                step = STEP * (model.states[1] - model.states[0]) * moved
                slopes = v[base + np.searchsorted(cells, model.addresses[moved])]
                yield memory.describe(node), step, slopes @ step[moved]


def claim_gradient(model, claims):
    here = model.states[0]
    for name, step, rise in smooth_slopes(model):
        claims.slope(f"gradient: {name}", here, step, rise / STEP)


def claim_conditional(model, routine, v, claims, what, chance):
    """Just before a site kernel runs, a node's conditional must be proportional to the joint."""
    a = [None, *routine.args]
    count, bases = a[sites.COUNT], a[sites.BASES]
    node = chance.choice(a[sites.BLANKETS].tolist())
    own = np.flatnonzero(a[sites.BLANKETS] == node)
    cells = a[sites.CELLS][own]
    table = v[a[sites.TABLE] :][: (bases + 2) * count].reshape(-1, count)[:, own]
    first, _, last = a[sites.MARKS][2 * node : 2 * node + 3]
    blanket = Schedule(a[sites.SCHEDULE].runs[first:last])

    def conditional(w):
        total = blanket.interpret(w, None)
        if bases:
            model.refresh.interpret(w, None)  # a log determinant counts as a site
        for row, kind, power in zip(table, a[sites.KINDS], a[sites.POWERS], strict=False):
            total += row[row != 0] @ BASES[kind](w[cells], power)[row != 0]
        is_outside = (w[cells] < table[-2]) | (w[cells] > table[-1])
        return -np.inf if is_outside.any() else _zero_if_invalid(total)

    moved, w = np.isin(model.addresses, join([cells, a[sites.MIRRORS][own]])), v.copy()
    w[model.addresses[moved]] = model.states[chance.randrange(1, len(model.states))][moved]
    change = conditional(w) - conditional(v.copy())
    claims.difference(what, w[model.addresses], v[model.addresses], change)


def claim_gaussian(model, update, v, claims):
    """A draw made from the standard normals z lies z'z / 2 below the top of the density."""
    top, drawn = v.copy(), v.copy()
    Schedule(update.to_means).interpret(top, None)
    Schedule(update.runs).interpret(drawn, np.random.default_rng(0))
    fall = np.square(np.random.default_rng(0).standard_normal(len(update.cells))).sum() / 2
    what = f"Gaussian block: {update.nodes}"
    claims.difference(what, drawn[model.addresses], top[model.addresses], -fall, tolerance=1e-6)


def has_sites(routine):
    return len(routine.args) >= sites.STATE and isinstance(
        routine.args[sites.SCHEDULE - 1], Schedule
    )


def claim_sweep(model, claims, chance):
    """Run one sweep. No update may leave a stored node stale, or the state impossible."""
    v, rng = model.place(model.states[0]), np.random.default_rng(chance.randrange(2**32))
    here, stored = model.log_density(v), join([plate.cells for plate in model.target.stored])
    for update in model.plan.updates:
        if getattr(update, "to_means", ()) and update.exact:
            claim_gaussian(model, update, v, claims)
        for routine, first, last in update.runs:
            if has_sites(routine):
                what = f"conditional of {update.method}: {update.nodes}"
                claim_conditional(model, routine, v, claims, what, chance)
                last = last if "conjugate" in update.method else first + 1  # the rest are slow
            routine.interpret(v, rng, first, last)
        fresh = v.copy()
        model.refresh.interpret(fresh, None)
        is_fresh = np.allclose(v[stored], fresh[stored], equal_nan=True)
        assert is_fresh, f"{update.nodes} leaves a stored node stale"
    claims.difference("sweep", v[model.addresses], model.states[0], model.log_density(v) - here)
    claims.difference("sweep", model.states[0], v[model.addresses], here - model.log_density(v))


def claim_rewrite(model, rewrite, claims, chance):
    lines, names = rewrite(model.case.lines, chance)
    other = Planned(model.case, JOINT, lines, names)
    claim_density(other, claims, f"{rewrite.__name__}: {render(lines)}")
    for before, after in zip(model.kinds(), other.kinds(), strict=True):
        # Splitting a recursion may write it out, and so show a closed form that it hid.
        is_kept = before == after or (rewrite is split_loop and not before)
        assert is_kept, f"{rewrite.__name__} changes the updates: {render(lines)}"


def check_marginal(model):
    """Where rules take finite nodes out, what is left must be the sum over all their values."""
    lower, upper = model.memory.lower[model.addresses], model.memory.upper[model.addresses]
    if model.graph.sums or not (model.memory.whole[model.addresses] & (upper < np.inf)).any():
        return Counter()
    reduced = Planned(model.case, SUMMED)
    gone = np.isin(reduced.addresses, cells_of([one.latent for one in reduced.target.removed]))
    if not gone.any() or np.prod(upper[gone] - lower[gone] + 1) > MOST_TERMS:
        return Counter()
    values = np.array([*product(*map(np.arange, lower[gone], upper[gone] + 1))])
    found, expected = [], []
    for v in map(reduced.place, model.states[:3]):
        states = np.tile(v[reduced.addresses], (len(values), 1))
        states[:, gone] = values
        joint = model.case.reference.log_density(
            dict(zip(model.case.states, states.T, strict=True))
        )
        found.append(reduced.log_density(v))
        expected.append(logsumexp(joint))
    rises = (np.maximum(np.subtract(side, side[0]), -500) for side in (found, expected))
    assert_allclose(*rises, 1e-7, 1e-7, equal_nan=False, err_msg="the marginal density")
    return Counter({f"marginal after {one.rule}" for one in reduced.target.removed})


@np.errstate(all="ignore")
def check(case, seed, rewrites=REWRITES):
    """Check every property. Returns how often each was checked."""
    model, claims, chance = Planned(case), Claims(case), random.Random(seed)
    claim_density(model, claims)
    claim_gradient(model, claims)
    claim_sweep(model, claims, chance)
    for rewrite in rewrites:
        claim_rewrite(model, rewrite, claims, chance)
    return claims.check() + check_marginal(model)
