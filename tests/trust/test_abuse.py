"""Damaged, oversized and hostile input gets an answer or a refusal, and never anything else."""

import ast
import os
import pickle
import re
import signal
import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from trust import mutation
from trust.rewrites import AWKWARD_NAMES
from trust.shards import shards

import ppl
from ppl import Model
from ppl.syntax import items

PAST_A_LIMIT = [
    "for (i in 1:1e9) { x[i] ~ dnorm(0, 1) }",
    "for (i in 1:1e5) { for (j in 1:1e5) { x[i, j] ~ dnorm(0, 1) } }",
    "for (i in 1:1e5) { x[1:1e5] <- 1 }",
    "for (i in 1:1e5) { x[i] ~ dnorm(0, 1) s[i] <- sum(x[1:i]) }",
    "for (i in 1:1e5) { x[i] ~ dnorm(0, 1) z[i] ~ dpois(3) y[i] ~ dnorm(x[z[i]], 1) }",
    "x[1e5, 1e5, 1e5, 1e5, 1e5] <- 1",
    "x <- rep(1:4096, 2^52)",  # 2^64 cells, which is 0 as an integer
    "M[1, 1, 1, 1] <- 1 M[2, 2, 2, 2] <- 1 v <- rep(1, 2^16) x <- M[v, v, v, v]",
    "v <- 1:20000 x <- v %*% t(v)",
    "x <- " + "(" * 5000 + "1" + ")" * 5000,
    "x <- 1" + " + 1" * 5000,
    "x <- 1 #" + "." * 2_000_000,
]
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from ppl.cli import main
codes = [main(["check", path]) for path in sys.argv[2:]]
print(*codes, main(["run", sys.argv[1], "--draws=1e14"]))
"""
#: These read only what ppl wrote itself, from its private cache or from its parent's pipe.
OWN_BYTES = {
    "syntax/items.py": ["import pickle"],
    "jit/helpers.py": ["import pickle"],
}
#: The process dies as it is about to put a fifth piece of code in the cache.
KILL = """
writes = iter(range(99))
sys.addaudithook(lambda e, _: e == "os.rename" and next(writes) == 4 and os.kill(os.getpid(), 9))
"""


def checked(seed, folder, samples_wanted):
    files = mutation.damaged(seed)
    try:
        counts = Counter(["accepted" if mutation.run("check", files, folder) else "refused"])
        if counts["accepted"] and samples_wanted(seed):
            counts["sampled" if mutation.sample(files, folder) else "refused at the start"] += 1
    except Exception as error:
        error.add_note("\n".join(files))
        raise
    return counts


def test_the_undamaged_files_are_accepted(tmp_path):
    for k, text in enumerate(mutation.WRITTEN):
        assert mutation.run("check", [text, mutation.formats(mutation.DATA)[k % 3]], tmp_path), text


def test_damaged_files(tmp_path):
    counts = sum((checked(seed, tmp_path, lambda s: s < 60) for seed in range(1000)), Counter())
    assert counts["accepted"] > 40 and counts["sampled"]


def test_data_so_large_that_rounding_freezes_the_effects(tmp_path):
    model = "model { t ~ dexp(1) s[1:3] ~ car.normal(adj, rep(1, 4), num, t) y ~ dnorm(s[2], 1) }"
    data = "list(y = 1e18, adj = c(2, 1, 3, 2), num = c(1, 2, 1))"
    assert mutation.sample([model, data], tmp_path)


@pytest.mark.long
@shards(100_000, 4)
def test_a_hundred_thousand_damaged_files(seeds, tmp_path, tally):
    counts = tally(seeds, lambda seed: checked(seed, tmp_path, lambda s: s % 12 == 0))
    assert counts["sampled"] >= len(seeds) / 200


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_a_limit_is_refused_within_two_gigabytes(tmp_path):
    paths = [tmp_path / f"{k}.bug" for k in range(1 + len(PAST_A_LIMIT))]
    for path, statements in zip(paths, ["x ~ dnorm(0, 1)", *PAST_A_LIMIT], strict=True):
        path.write_text(f"model {{ {statements}\n}}")
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *paths], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.split() == ["2"] * len(paths), result.stderr
    errors = re.findall("^error: (.*)", result.stderr, re.MULTILINE)
    assert all(re.search("limit|more than|longer than|free", error) for error in errors), errors


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_model_within_the_limits_that_does_not_fit_in_memory_is_told_so(tmp_path):
    (tmp_path / "small.bug").write_text("model { x ~ dnorm(0, 1) }")
    (tmp_path / "large.bug").write_text("model {\n x[9e7] ~ dnorm(0, 1) }")
    command = [sys.executable, "-c", CAPPED, "small.bug", "large.bug"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "error: large.bug:2: there is not enough memory for this" in result.stderr


@pytest.mark.parametrize(
    ("cells", "draws", "message"),
    [(1, 10**9, "4,000,000,000 draws"), (1000, 10**7, "40,000,000,000 numbers")],
)
def test_too_many_stored_draws_are_refused_before_any_is_written(cells, draws, message, tmp_path):
    model = Model(f"model {{ for (i in 1:{cells}) {{ x[i] ~ dnorm(0, 1) }} }}")
    with pytest.raises(ppl.OptionError, match=f"would store {message}, and the limit is"):
        model.sample(monitor="x", draws=draws, out=tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def chain_of_statements(n):
    return (
        "x0 ~ dnorm(0, 1) "
        + " ".join(f"x{k + 1} ~ dnorm(x{k}, 1)" for k in range(n))
        + f" y ~ dnorm(x{n}, 1)"
    )


def chain_of_definitions(n):
    return (
        "x0 ~ dnorm(0, 1) "
        + " ".join(f"x{k + 1} <- x{k} / 2" for k in range(n))
        + f" y ~ dnorm(x{n}, 1)"
    )


def recursion(n):
    steps = f"x[1] <- 0 for (i in 2:{n}) {{ x[i] <- x[i - 1] + i }}"
    return f"{steps} m ~ dnorm(x[{n}], 1) y ~ dnorm(m, 1)"


def cost_of_planning(statements):
    """Function calls, which stand for time, and the peak of allocated bytes."""
    model, calls = Model(f"model {{ {statements} }}"), 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.settrace(count)
    try:
        model.explain({"y": 1})
        return np.array([calls, tracemalloc.get_traced_memory()[1]])
    finally:
        sys.settrace(None)
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("write", "size"),
    [
        (chain_of_statements, 48),
        (recursion, 4000),
        pytest.param(chain_of_statements, 2000, marks=pytest.mark.long),
        pytest.param(chain_of_definitions, 2000, marks=pytest.mark.long),
        pytest.param(recursion, 100_000, marks=pytest.mark.long),
    ],
)
def test_work_and_memory_are_linear_in_the_size_of_a_model(write, size):
    Model(f"model {{ {write(size)} }}").explain({"y": 1})  # imports and compiles
    assert (cost_of_planning(write(size)) < 5 * cost_of_planning(write(size // 4))).all()


def named_model(a, b, c):
    rows = f"for ({c} in 1:2) {{ y[{c}] ~ dnorm({b}, {c}) }}"
    return f"model {{ {a} ~ dnorm(0, 1) {b} ~ dt({a}, 1, 3) {rows} }}"


def test_names_reach_neither_the_code_nor_the_draws():
    def outcome(*names):
        model, data = Model(named_model(*names)), {"y": [1, 2]}
        fit = model.sample(data, sampler="gibbs", seed=1)
        return ast.dump(ast.parse(model.explain(data, source=True, sampler="gibbs"))), fit[
            names[0]
        ].tolist()

    plain = outcome("one", "other", "counter")
    for start in range(0, len(AWKWARD_NAMES) - 2, 3):
        assert outcome(*AWKWARD_NAMES[start : start + 3]) == plain


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n", "\f", "\x85", "\u2028", "\\\n"])
def test_a_comment_cannot_break_out_into_the_code(ending):
    text = f"model {{ m ~ dt(0, /* {ending}import os{ending} */ 1, 3) y ~ dnorm(m, 1) }}"
    tree = ast.parse(Model(text).explain({"y": 1}, source=True))
    assert {type(node) for node in tree.body} == {ast.FunctionDef}


def test_the_package_has_no_call_that_unpickles_or_evaluates_input():
    for path in Path(ppl.__file__).parent.rglob("*.py"):
        found = re.findall(
            r"import (?:pickle|marshal)|allow_pickle=True|\beval\(", path.read_text()
        )
        assert found == OWN_BYTES.get("/".join(path.parts[-2:]), []), path


def test_a_cached_tree_can_name_nothing_but_the_parts_of_a_tree(monkeypatch):
    monkeypatch.setattr(items.Cache, "read", lambda *_: pickle.dumps(Counter()))
    with pytest.raises(pickle.UnpicklingError, match="Counter is no part of a tree"):
        Model("model { x ~ dnorm(0, 1) }")


def test_a_random_index_outside_its_array_has_no_density():
    text = "model { k ~ dpois(2) j ~ dpois(1) y ~ dnorm(M[k, j + 1], 1) stray <- M[k * 1e17, 1] }"
    with pytest.warns(ppl.ModelWarning):
        fit = Model(text).sample({"M": np.zeros((2, 3)), "y": 0}, seed=1)
    assert set(fit["k"].flat) == {1, 2} and set(fit["j"].flat) == {0, 1, 2}
    assert np.isnan(fit["stray"]).all()


@pytest.mark.long
def test_runs_that_share_an_empty_cache_or_are_killed_leave_it_right(tmp_path):
    (tmp_path / "m.bug").write_text(named_model("a", "b", "i").replace("y[i]", "y[i] <- i y[i]"))

    def start(cache, prelude=""):
        code = f"import os, sys\n{prelude}\nfrom ppl.cli import main\nmain(sys.argv[1:])"
        command = [
            sys.executable,
            "-c",
            code,
            "run",
            tmp_path / "m.bug",
            "--seed=1",
            "--sampler=gibbs",
        ]
        environment = os.environ | {"PPL_CACHE_DIR": str(tmp_path / cache)}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    outputs = {run.communicate()[0] for run in [start("shared") for _ in range(8)]}
    assert len(outputs) == 1 and "Converged" in min(outputs)
    killed = start("killed", KILL)
    assert killed.communicate()[0] == "" and killed.returncode == -signal.SIGKILL
    assert {start(cache).communicate()[0] for cache in ("shared", "killed")} == outputs
