"""The gradient samplers, on hand-written densities whose marginals are known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from plan.planning import assert_mean, sample
from scipy import optimize, special, stats

from ppl.codegen.batch import Batch
from ppl.jit import LANES, Floats, Ints, Routine, Schedule, accumulate, at, floats, kernel
from ppl.kernels import leapfrog
from ppl.kernels.batches import each_lane
from ppl.kernels.random import standard_gamma
from ppl.plan.hamiltonian import Density, HamiltonianUpdate, Unconstrained, find_mode
from ppl.results.diagnostics import mixing

# In each density, a[1] is the size d, x is v[:d], and the gradient is added to v[d:2d].


@kernel
def normal(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    d, mean, total = a[1], floats(a[2]), 0.0
    for i in range(d):
        row, slope = at(floats(a[3]), i * d), 0.0
        for j in range(d):
            slope = accumulate(slope, row[j] * (mean[j] - v[j]))
        v[d + i] += slope
        total += 0.5 * slope * (v[i] - mean[i])
    return total


@kernel
def one_factor(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """x / scale is normal with precision I - c 11'."""
    d, scale, c = a[1], floats(a[2]), floats(a[3])[0]
    common = total = 0.0
    for i in range(d):
        common = accumulate(common, v[i] / scale[i])
    for i in range(d):
        z = v[i] / scale[i]
        v[d + i] += (c * common - z) / scale[i]
        total = accumulate(total, z * z)
    return 0.5 * (c * common * common - total)


@kernel
def product(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Independent terms p log|x| + q log(1 - x) + r x + s log(4 + x^2) + t exp(x)."""
    d, total = a[1], 0.0
    for i in range(d):
        x, c = v[i], at(floats(a[2]), 5 * i)
        total += c[2] * x
        v[d + i] += c[2]
        if c[0]:
            total += c[0] * math.log(abs(x))
            v[d + i] += c[0] / x
        if c[1]:
            total += c[1] * math.log(1.0 - x)
            v[d + i] -= c[1] / (1.0 - x)
        if c[3]:
            total += c[3] * math.log(4.0 + x * x)
            v[d + i] += 2.0 * c[3] * x / (4.0 + x * x)
        if c[4]:
            total += c[4] * math.exp(x)
            v[d + i] += c[4] * math.exp(x)
    return total


@kernel
def wall(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    return 0.0 if v[0] > floats(a[2])[0] else math.nan


@kernel
def funnel(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """x[0] ~ N(0, sd^2) is the log variance of the rest."""
    d, sd, precision, squares = a[1], floats(a[2])[0], math.exp(-v[0]), 0.0
    for i in range(1, d):
        squares += v[i] * v[i]
        v[d + i] -= precision * v[i]
    v[d] += 0.5 * (precision * squares - (d - 1)) - v[0] / sd**2
    return -0.5 * (precision * squares + (d - 1) * v[0] + (v[0] / sd) ** 2)


@kernel
def latent(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """exp(x[0]) ~ Gamma(shape, 1), and the rest are N(c x[0], 1): nearly standardised."""
    d, shape, c = a[1], floats(a[2])[0], floats(a[2])[1]
    squares = total = 0.0
    for i in range(1, d):
        residual = v[i] - c * v[0]
        v[d + i] -= residual
        squares, total = accumulate(squares, residual**2), accumulate(total, residual)
    v[d] += shape - math.exp(v[0]) + c * total
    return shape * v[0] - math.exp(v[0]) - 0.5 * squares


@kernel
def scale_mixture(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """x ~ N(0, 1 / v[2d])."""
    d, squares = a[1], 0.0
    for i in range(d):
        squares += v[i] * v[i]
        v[d + i] -= v[2 * d] * v[i]
    return -0.5 * v[2 * d] * squares


@kernel
def peak_on_plateau(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    peak, plateau = math.exp(-0.5 * v[0] ** 2), 1e-15 * math.exp(-0.5e-8 * v[0] ** 2)
    v[1] -= v[0] * (peak + 1e-8 * plateau) / (peak + plateau)
    return math.log(peak + plateau)


@kernel
def draw_precision(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """The Gibbs draw of v[2d] under a Gamma(3, 3) prior, which makes each x a t with 6 df."""
    d, squares = a[1], 0.0
    for i in range(d):
        squares += v[i] * v[i]
    v[2 * d] = standard_gamma(rng, 3.0 + 0.5 * d) / (3.0 + 0.5 * squares)
    return 0.0


@kernel
def move(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    v[last] = v[first]
    return 0.0


@kernel
def keep(a: Ints, v: Floats, out: Floats, rng: int, first: int, last: int) -> float:
    """Copy the first a[2] cells to row `last` of the matrix at v[a[1]]."""
    for i in range(a[2]):
        v[a[1] + last * a[2] + i] = v[i]
    return 0.0


def density_of(code, size, *arrays, lower=-np.inf, upper=np.inf, work=300.0, more=(), **options):
    routine = Routine(code, size, *(np.asarray(array, float) for array in arrays))
    schedule = Schedule([(routine, 0, 1), *more])
    cells, bounds = np.arange(size), (np.full(size, lower, float), np.full(size, upper, float))
    return Density(cells, *bounds, schedule, size + cells, 2 * work, **options)


class Run:
    """Chains of one update, warmed up as the run loop does it."""

    BATCH = 100

    def __init__(self, density, start, *, chains=2, others=(), seed=1, independence=True):
        self.size, self.width = 2 * density.size + 2, min(density.size, 12)
        if independence and density.alone and 0 < density.size - density.standardised <= 64:
            density = replace(density, batch=self.lane_by_lane(density))
        self.update = HamiltonianUpdate(density, self.allocate, "x")
        self.rows = self.allocate(self.BATCH * self.width)
        self.sweep, keeper = [*self.update.runs, *others], Routine(keep, self.rows, self.width)
        self.batch = Schedule([r for i in range(self.BATCH) for r in [*self.sweep, (keeper, 0, i)]])
        self.chains = [
            (np.zeros(self.size), np.random.default_rng([seed, c])) for c in range(chains)
        ]
        for v, rng in self.chains:
            v[: density.size], v[2 * density.size] = start, 1.0
            self.update.prepare(v, rng)

    def lane_by_lane(self, density):
        base, cells, slots = (
            self.allocate(LANES * (1 + density.size)),
            density.cells,
            density.cells + 1,
        )
        runs = [
            (Routine(each_lane, routine, base, cells, slots, len(cells)), *rows)
            for routine, *rows in density.gradient.runs
        ]
        return Batch(Schedule(runs), base, slots, cells, slots, density.gradient_work / 2)

    def allocate(self, count):
        self.size += count
        return self.size - count

    def warm_up(self, windows=(15, 25, 50, 100, 200)):
        for number, sweeps in enumerate(windows, 1):
            window = Schedule(self.sweep * sweeps)
            for v, rng in self.chains:
                self.update.open_window(v, rng, sweeps)
                window(v, rng)
                self.update.close_window(v, rng, number == len(windows))
        self.update.confer([v for v, _ in self.chains])
        return self

    def draw(self, count):
        draws = np.empty((len(self.chains), count // self.BATCH, self.BATCH * self.width))
        for (v, rng), batches in zip(self.chains, draws, strict=True):
            for batch in batches:
                self.batch(v, rng)
                batch[:] = v[self.rows : self.rows + len(batch)]
        return draws.reshape(len(self.chains), -1, self.width)

    def review(self, may_retune=False):
        return self.update.review([v for v, _ in self.chains], may_retune)

    def work(self):
        return sum(self.update.work(v) for v, _ in self.chains)


def correlated_normal(size, decades, seed=0):
    """A density with scales over many decades and strong correlations; its mean and sd."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0] * np.logspace(0, -2, size)
    factor = np.logspace(-decades, decades, size)[:, None] * axes
    inverse, sd = np.linalg.inv(factor), np.linalg.norm(factor, axis=1)
    mean = 100 * sd * rng.normal(size=size)
    return density_of(normal, size, mean, inverse.T @ inverse, work=0.2 * size**2), mean, sd


def factor_normal(size, variance):
    """Scales over four decades, and one direction with the given variance; its marginals."""
    scale = np.logspace(-2, 2, size)
    density = density_of(one_factor, size, scale, [(1 - 1 / variance) / size], work=size)
    return density, [stats.norm(0, s * math.sqrt(1 + (variance - 1) / size)) for s in scale[:12]]


def every_kind_of_bound():
    terms = [
        [1, 0, -3, 0, 0],
        [2, 0, 0.5, 0, 0],
        [1, 4, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [0, 0, 4, 0, -1],
    ]
    lower, upper = [0, -np.inf, 0, 2, -np.inf], [np.inf, 0, 1, 7, np.inf]
    reflected = stats.pearson3(-2 / math.sqrt(3), -6, 2 * math.sqrt(3))
    marginals = [stats.gamma(2, scale=1 / 3), reflected, stats.beta(2, 5), stats.uniform(2, 5)]
    return density_of(product, 5, terms, lower=lower, upper=upper), [*marginals, stats.loggamma(4)]


def half_normal():
    more = [(Routine(wall, 2, np.zeros(1)), 0, 1)]
    return density_of(normal, 2, [0, 0], np.eye(2), more=more), [stats.halfnorm(), stats.norm()]


def assert_marginals(draws, marginals, least_ess=0.1):
    """The mass under each of five quantiles is right within 4.5 Monte Carlo standard errors."""
    for column, marginal in enumerate(marginals):
        for mass in (0.02, 0.2, 0.5, 0.8, 0.98):
            below = draws[:, :, column] <= marginal.ppf(mass)
            batches = below.reshape(50, -1).mean(axis=1)
            assert abs(batches.mean() - mass) < 4.5 * stats.sem(batches), (column, mass)
    measured = mixing(draws, np.arange(len(marginals)))
    assert min(measured["bulk"].min(), measured["tail"].min()) > least_ess * draws[..., 0].size


def use_only_nuts(run):
    for v, _ in run.chains:
        state = run.update._memory.state(v)
        state[leapfrog.GUARD_PERIOD], state[leapfrog.TURN] = 1, 0


INSIDE = [1.0, -1.0, 0.5, 3.0, 0.0]


@pytest.mark.parametrize("draws", [10_000, pytest.param(1_000_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("method", ["NUTS", "HMC", "independence Metropolis"])
def test_each_method_leaves_a_skewed_bounded_density_invariant(method, draws):
    density, marginals = every_kind_of_bound()
    start = [1e5, -1e-9, 0.0, 7.0, 150.0]
    run = Run(density, start, independence=method.startswith("independence")).warm_up()
    if method == "NUTS":
        use_only_nuts(run)
    assert_marginals(run.draw(draws), marginals, least_ess=2000 / draws)
    report, retune, doubts = run.review(may_retune=True)
    assert (report.method, retune, doubts) == (method, False, ())


@pytest.mark.parametrize("size", [1, 7, 40, 130])
def test_a_badly_scaled_correlated_normal_gives_nearly_independent_draws(size):
    density, mean, sd = correlated_normal(size, decades=4)
    run = Run(density, 0.0, independence=False).warm_up()
    before = run.work()
    assert_marginals(run.draw(2000), list(map(stats.norm, mean[:12], sd)), least_ess=0.6)
    step_work = run.update._memory.state(run.chains[0][0])[leapfrog.STEP_WORK]
    assert run.work() - before < 2 * 4000 * step_work


@pytest.mark.parametrize("variance", [1e-3, 1.0, 1e3])
def test_a_large_density_gets_a_low_rank_metric_where_it_needs_one(variance):
    density, marginals = factor_normal(600, variance)
    run = Run(density, 5.0).warm_up()
    assert_marginals(run.draw(1000), marginals, least_ess=0.5)
    ranks = [run.update._memory.state(v)[leapfrog.RANK] for v, _ in run.chains]
    assert ranks == [variance != 1.0] * 2


@pytest.mark.parametrize("shape", [1.0, 8.0])
@pytest.mark.parametrize("draws", [4000, pytest.param(400_000, marks=pytest.mark.long)])
def test_standardised_coordinates_are_sampled_with_a_skewed_parameter(shape, draws):
    run = Run(density_of(latent, 301, [shape, 0.03], standardised=300), 6.0).warm_up()
    sampled = run.draw(draws)
    sampled[..., 1:] -= 0.03 * sampled[..., :1]
    assert_marginals(sampled, [stats.loggamma(shape), stats.norm(), stats.norm()], 600 / draws)


def test_standard_normal_coordinates_cost_no_acceptance_however_many():
    size = 5000
    density = density_of(one_factor, size, np.ones(size), [0.0], standardised=size)
    run = Run(density, 3.0, chains=1).warm_up((15, 25))
    assert_marginals(run.draw(1000), [stats.norm()] * 3, least_ess=0.6)
    assert run.review()[0].acceptance == pytest.approx(1.0)


def test_heavy_tails_from_a_distant_start():
    run = Run(density_of(product, 3, [[0, 0, 0, -2.5, 0]] * 3), 1e6).warm_up()
    assert_marginals(run.draw(10_000), [stats.t(4)] * 3)


def test_a_density_that_another_update_shifts():
    density = density_of(scale_mixture, 4, alone=False)
    run = Run(density, 30.0, others=[(Routine(draw_precision, 4), 0, 1)]).warm_up()
    assert_marginals(run.draw(10_000), [stats.t(6)] * 4)


@pytest.mark.parametrize("independence", [False, True])
def test_a_wall_is_a_valid_rejection(independence):
    density, marginals = half_normal()
    run = Run(density, 3.0, independence=independence).warm_up()
    assert_marginals(run.draw(10_000), marginals)
    report, retune, doubts = run.review(may_retune=True)
    assert report.invalid > 0
    assert (report.divergences, retune, doubts) == (0, False, ())


def test_a_chain_that_cannot_move_raises_a_doubt():
    run = Run(half_normal()[0], -1.0).warm_up()
    assert (run.draw(200) == -1.0).all()
    assert "nearly every move of x was rejected" in run.review()[2][0]


def test_underflow_at_a_bound_is_a_wall_and_a_start_on_a_large_bound_is_valid():
    terms, lower = [[-0.999, 0, -0.001, 0, 0], [0, 0, -1, 0, 0]], [0, 1e8]
    run = Run(density_of(product, 2, terms, lower=lower), [1e-320, 1e8]).warm_up()
    draws = run.draw(2000)
    assert draws[..., 0].min() < 1e-290
    assert np.median(draws[..., 1]) - 1e8 == pytest.approx(math.log(2), abs=0.15)
    assert run.review()[0].invalid > 0


def test_a_start_near_a_funnel_stays_out_of_its_neck():
    run = Run(density_of(funnel, 30, [3.0]), np.linspace(0.5, 1.0, 30), chains=4)
    assert all(abs(v[0]) < 6 for v, _ in run.chains)


def test_divergences_ask_for_a_bounded_number_of_retunes_then_raise_a_doubt():
    run = Run(density_of(funnel, 3, [12.0]), 1.0, chains=4).warm_up()
    for v, _ in run.chains:
        run.update._memory.state(v)[leapfrog.STEP] = 1.5
    run.draw(1000)
    report, retune, doubts = run.review(may_retune=False)
    assert not retune
    assert f"{report.divergences:,} of 4,000 transitions of x diverged" in doubts[0]
    retunes = [run.review(may_retune=True)[1] for _ in range(4)]
    assert retunes[0]
    assert not any(retunes[2:])
    run.warm_up().draw(1000)
    assert run.review()[0].divergences < report.divergences / 3


def test_tuning_is_frozen_and_draws_do_not_depend_on_the_division_of_sweeps():
    whole, parts = (Run(every_kind_of_bound()[0], INSIDE, chains=1).warm_up() for _ in range(2))
    (v, rng), (w, other_rng) = whole.chains[0], parts.chains[0]
    tuning = whole.update._memory.state(v)[leapfrog.STEP : leapfrog.WORK]
    before = tuning.copy()
    Schedule(whole.sweep * 100)(v, rng)
    for sweeps in (1, 36, 63):
        w = w.copy()
        Schedule(parts.sweep * sweeps)(w, other_rng)
    np.testing.assert_array_equal(v, w)
    np.testing.assert_array_equal(tuning, before)


@pytest.mark.parametrize("windows", [(0,), (1,), (9,), (3, 3, 3)])
def test_a_very_short_warm_up_still_samples(windows):
    density, marginals = every_kind_of_bound()
    assert_marginals(Run(density, INSIDE).warm_up(windows).draw(20_000), marginals, least_ess=0.02)


def test_enter_and_leave_carry_the_state_and_forget_follows_a_changed_density():
    mean, state, copy = np.zeros(1), 2, Routine(move)
    density = replace(
        density_of(normal, 1, mean, [1.0]),
        enter=Schedule([(copy, state, 0)]),
        leave=Schedule([(copy, 0, state)]),
    )
    run = Run(density, np.nan, chains=1).warm_up()
    v, rng = run.chains[0]
    mean[0] = v[state] = 50.0
    run.update.forget(v)
    Schedule(run.sweep)(v, rng)
    assert v[0] == v[state] == pytest.approx(50.0, abs=6.0)
    assert_marginals(run.warm_up().draw(5000), [stats.norm(50.0)], least_ess=0.5)


@pytest.mark.parametrize("jacobian", [False, True])
def test_the_unconstrained_density_its_gradient_and_its_maps(jacobian):
    density, marginals = every_kind_of_bound()
    target = Unconstrained(density, np.zeros(10), np.random.default_rng(0), jacobian)

    def exact(q):
        x = [np.exp(q[0]), -np.exp(q[1]), special.ndtr(q[2]), 2 + 5 * special.ndtr(q[3]), q[4]]
        np.testing.assert_allclose(target.constrain(q), x, rtol=1e-14)
        np.testing.assert_allclose(target.unconstrain(x), q, rtol=1e-12)
        log_jacobian = q[:2].sum() + stats.norm.logpdf(q[2:4]).sum()
        return sum(m.logpdf(e) for m, e in zip(marginals, x, strict=True)) + jacobian * log_jacobian

    q, other = np.array([0.3, -1.0, 2.0, -0.7, 1.0]), np.array([-2.0, 1.0, -3.0, 4.0, 0.1])
    assert target(q)[0] - target(other)[0] == pytest.approx(exact(q) - exact(other))
    differences = [(exact(q + h) - exact(q - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    np.testing.assert_allclose(target(q)[1], differences, rtol=1e-6, atol=1e-8)
    assert target(np.full(5, 800.0))[0] == -np.inf


def beta_mode_by_probit():
    """Where the density of q = probit(x) peaks, for x from a beta(2, 5)."""

    def slope(x):
        q = special.ndtri(x)
        return (1 / x - 4 / (1 - x)) * stats.norm.pdf(q) - q

    return optimize.brentq(slope, 0.1, 0.5)


@pytest.mark.parametrize(
    ("jacobian", "expected"),
    [(False, [1 / 3, -4, 0.2]), (True, [2 / 3, -6, beta_mode_by_probit()])],
)
def test_the_mode_under_bounds(jacobian, expected):
    v = np.array([1e4, -1e-4, 0.999, 3.0, -20.0, *[0.0] * 5])
    mode = find_mode(every_kind_of_bound()[0], v, np.random.default_rng(0), jacobian)
    assert mode.converged
    np.testing.assert_allclose(mode.values[[0, 1, 2, 4]], [*expected, math.log(4)], rtol=1e-6)
    np.testing.assert_array_equal(v[:5], mode.values)


def test_the_mode_of_a_badly_scaled_normal():
    density, mean, sd = correlated_normal(20, decades=4)
    mode = find_mode(density, np.zeros(40), np.random.default_rng(0), jacobian=False)
    assert mode.converged
    np.testing.assert_allclose((mode.values - mean) / sd, 0.0, atol=1e-6)


def test_a_density_without_a_mode_is_reported():
    density = density_of(product, 1, [-0.5, 0, -1, 0, 0], lower=0.0)
    assert not find_mode(density, np.ones(2), np.random.default_rng(0), jacobian=False).converged


def test_slices_join_in_where_trajectories_diverge():
    """With y = 0, a * b is pinned near 0, and a has the density of N(0, 1) / sqrt(a^2 + 1e-4)."""
    fit = sample("a ~ dnorm(0, 1) b ~ dnorm(0, 1) y ~ dt(a * b, 1e4, 1e6)", {"y": 0}, draws=20_000)
    assert "and slices" in str(fit.updates)
    grid = np.linspace(-8, 8, 400_001)
    weights = stats.norm.pdf(grid) / np.sqrt(grid**2 + 1e-4)
    assert_mean(1.0 * (abs(fit["a"]) < 0.1), weights[abs(grid) < 0.1].sum() / weights.sum())


def test_skewed_standardised_proposals_keep_the_density():
    """The last coordinates are logs of gamma variables, of about unit variance."""
    terms = [[0, 0, 1.5, 0, -1.5]] * 7
    run = Run(density_of(product, 7, terms, standardised=6, work=3000.0), 0.0).warm_up()
    assert_marginals(run.draw(20_000), [stats.loggamma(1.5, loc=-math.log(1.5))] * 7)
    assert run.review()[0].method == "independence Metropolis"
    assert all((run.update._memory.skews(v)[0] < -0.2).all() for v, _ in run.chains)


def test_steps_confined_to_rare_weights_keep_the_density_and_move_the_chain():
    density, marginals = every_kind_of_bound()
    run = Run(density, [1e5, -1e-9, 0.0, 7.0, 150.0]).warm_up()
    for v, _ in run.chains:  # a proposal that is off centre, and much of the mass "rare"
        memory = run.update._memory
        v[memory.proposer.parameters + 1] += v[memory.proposer.parameters + 1 + density.size]
        state = memory.state(v)
        state[leapfrog.RARE_WEIGHT] -= math.log(20)
    assert_marginals(run.draw(20_000), marginals, least_ess=0.05)
    assert all(memory.state(v)[leapfrog.TREES] > 4000 for v, _ in run.chains)


def test_leaps_roam_a_plateau_that_is_far_wider_than_the_bulk():
    run = Run(density_of(peak_on_plateau, 1, work=3000.0), 0.0).warm_up()
    for v, _ in run.chains:
        v[0] = 5000.0
        run.update.forget(v)
        run.update._memory.state(v)[leapfrog.MOST_DEPTH] = 0  # no tree can find the peak again
    assert_marginals(run.draw(20_000), [stats.norm(0, 1e4)], least_ess=0.03)


@pytest.mark.parametrize(("acceptance", "proposals"), [(0.5, [2, 2, 2]), (0.2, [2, 2, 0])])
def test_chains_with_like_proposals_choose_alike(acceptance, proposals):
    """The last chain saw a weight so large that alone it would take no proposals."""
    run = Run(density_of(normal, 1, [0], [1]), 0.0, chains=3).warm_up()
    memory = run.update._memory
    for (v, _), rate, cost in zip(run.chains, (0.5, 0.5, acceptance), (5, 5, 14), strict=True):
        memory.state(v)[leapfrog.TRIAL_ACCEPTANCE] = rate
        memory.offers(v)[:2] = [[1.0] * 8, [10, 20, cost, 20, 20, 20, 20, 20]]
    run.update.confer([v for v, _ in run.chains])
    assert [memory.state(v)[leapfrog.PROPOSALS_EACH] for v, _ in run.chains] == proposals
