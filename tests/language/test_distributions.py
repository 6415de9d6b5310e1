"""Every distribution of stdlib/ against its row in references.py."""

import itertools
from functools import cached_property

import numpy as np
import pytest
from language.references import JOINT, SCALAR, Table
from language.running import bound, constants
from numpy.testing import assert_allclose
from scipy import stats

import ppl
from ppl.syntax import Library

TAILS = np.array([1e-30, 1e-9, 1e-3, 0.2])
DRAWS, LEVEL = 1000, 1e-5  # about 500 tests of draws are made at this level
RELATIVE = 1e-7
BOUNDABLE = [row for row in SCALAR if row[0] != "dpick"]


class Case:
    def __init__(self, name, reference, args):
        self.name, self.args, self._reference = name, args, reference
        self.data = {f"a{k}": value for k, value in enumerate(args)}
        self.call = f"{name}({', '.join(self.data)})"
        (self.definition,) = (
            d for d in Library().distributions(name) if len(d.parameters) == len(args)
        )

    @cached_property
    def law(self):
        return self._reference(*self.args)

    def form(self, prefix, x):
        stem = self.name if self.name.startswith(("car.", "spatial.")) else self.name[1:]
        return f"{prefix}{stem}({', '.join([x, *self.data])})"


def cases(rows, extreme=()):
    found = [
        pytest.param(Case(name, reference, args), id=name, marks=extreme if k else ())
        for name, reference, tried in rows
        for k, args in enumerate(tried)
    ]
    return pytest.mark.parametrize("case", found)


def points(law):
    """From one far tail to the other, but not so near an edge that rounding decides."""
    x = np.unique([*law.ppf(TAILS), *law.isf(TAILS)])
    if hasattr(law, "support"):
        x = x[np.isfinite(x) & (np.abs(x) > 1e-290)]
        x = x[~np.isclose(x[:, None], law.support(), rtol=1e-7, atol=0).any(axis=1)]
    return x


def widest_and_tails(x):
    return [(x[0], x[-1]), (x[-1], np.inf), (-np.inf, x[0])]


def mass(law, lower, upper):
    """P(lower < X <= upper), from the nearer tail."""
    return np.where(
        law.sf(lower) < 0.5, law.sf(lower) - law.sf(upper), law.cdf(upper) - law.cdf(lower)
    )


def before(law, x):
    return x - 0.25 if isinstance(law, Table) else x


def assert_drawn_from(law, draws, lower=-np.inf, upper=np.inf):
    """The cdf at each draw, spread evenly over any jump, is uniform."""
    assert ((lower <= draws) & (draws <= upper)).all()
    start = before(law, lower)
    least, most = (
        mass(law, start, x) / mass(law, start, upper) for x in (before(law, draws), draws)
    )
    assert stats.kstest(np.random.default_rng(2).uniform(least, most), "uniform").pvalue > LEVEL


def test_every_distribution_has_a_row():
    library = Library()
    defined = {d for name in library.distribution_names() for d in library.distributions(name)}
    tested = {Case(*row[:2], args).definition for row in SCALAR + JOINT for args in row[2]}
    assert [d.name for d in defined - tested] == []


@cases(SCALAR)
def test_density_cdf_and_quantile(case):
    law = case.law
    x = points(law)
    p = law.cdf(x)
    levels = (law.cdf(before(law, x)) + p) / 2  # the middle of a jump, if there is one
    text = f"""for (i in 1:length(x)) {{
      logs[i] <- {case.form("logdensity.", "x[i]")}
      cdf[i] <- {case.form("p", "x[i]")}
    }}
    for (i in 1:(2 * length(x))) {{ quantile[i] <- {case.form("q", "levels[i]")} }}
    levels <- c(p, cdf)"""
    got = constants(text, x=x, p=levels, **case.data)
    assert_allclose(got["logs"], law.logpdf(x), rtol=RELATIVE, atol=RELATIVE)
    assert_allclose(got["cdf"], p, rtol=RELATIVE)
    is_invertible = p < 1 - 1e-6
    for quantiles in got["quantile"].reshape(2, -1):
        assert_allclose(quantiles[is_invertible], x[is_invertible], rtol=RELATIVE)


@cases(SCALAR)
def test_draws(case):
    text = f"data {{ for (i in 1:{DRAWS}) {{ y[i] ~ {case.call} }} }} model {{ z <- y[1] }}"
    assert_drawn_from(case.law, constants(text, **case.data)["y"])


@cases(BOUNDABLE)
def test_truncated_density(case):
    law = case.law
    x = points(law)
    lower, upper = np.transpose([*itertools.pairwise(x), *widest_and_tails(x)])
    y = np.where(lower > -np.inf, lower, upper)
    text = f"for (k in 1:length(y)) {{ y[k] ~ {case.call} T(lo[k], hi[k]) }}"
    (nodes,) = bound(text, y=y, lo=lower, hi=upper, **case.data).nodes
    expected = law.logpdf(y) - np.log(mass(law, before(law, lower), upper))
    assert_allclose(nodes.log_density.numbers(), expected, rtol=RELATIVE, atol=RELATIVE)


@cases(BOUNDABLE, extreme=pytest.mark.long)
def test_truncated_draws(case):
    ends = widest_and_tails(points(case.law))
    block = f"for (k in 1:3) {{ for (i in 1:100) {{ y[k, i] ~ {case.call} T(b[k, 1], b[k, 2]) }} }}"
    draws = constants(f"data {{ {block} }} model {{ z <- y[1, 1] }}", b=ends, **case.data)["y"]
    for row, (least, most) in zip(draws, ends, strict=True):
        assert_drawn_from(case.law, row, least, most)


@cases(JOINT)
def test_joint_density_and_draws(case):
    law = case.law
    expected = law.rvs(size=DRAWS, random_state=np.random.default_rng(2))
    cell = f"x[i{', ' * (expected.ndim - 1)}]"
    text = f"for (i in 1:5) {{ logs[i] <- {case.form('logdensity.', cell)} }}"
    logs = constants(text, x=expected[:5], **case.data)["logs"]
    assert_allclose(logs, [law.logpdf(x) for x in expected[:5]], rtol=RELATIVE, atol=RELATIVE)
    if "improper" not in case.definition.clauses:
        block = f"data {{ for (i in 1:{DRAWS}) {{ {cell} ~ {case.call} }} }}"
        draws = constants(f"{block} model {{ z <- sum(x) }}", **case.data)["x"]
        ours, theirs = (views(x.reshape(DRAWS, -1)) for x in (draws, expected))
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > LEVEL


def views(cells):
    """Each cell, and the products that show their dependence."""
    return np.hstack([cells, cells[:, :1] * cells[:, 1:]])


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::UserWarning")
@cases(BOUNDABLE)
def test_machine_code_agrees(case):
    """The tests above run on constants. Here a factor that is unknown, but 1, forces compiling."""
    law = case.law
    x = points(law)
    call = f"{case.name}({', '.join(f'{name} * one' for name in case.data)})"
    text = f"""model {{
      one ~ dbern(1)
      y ~ {call}
      tail ~ {call} T(x[length(x)], )
      for (i in 1:length(x)) {{
        logs[i] <- {case.form("logdensity.", "x[i]").replace("a0", "a0 * one")}
        cdf[i] <- {case.form("p", "x[i]").replace("a0", "a0 * one")}
      }}
    }}"""
    options = {"seed": 1, "draws": DRAWS, "chains": 1, "monitor": "y,tail,logs,cdf"}
    fit = ppl.Model(text).sample(case.data | {"x": x}, **options)
    assert_allclose(fit["logs"][0, 0], law.logpdf(x), rtol=RELATIVE, atol=RELATIVE)
    assert_allclose(fit["cdf"][0, 0], law.cdf(x), rtol=RELATIVE)
    assert_drawn_from(law, fit["y"][0])
    assert_drawn_from(law, fit["tail"][0], x[-1])
