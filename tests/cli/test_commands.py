"""The command line and the Python interface, over a fake compiler."""

import os
import re
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from run.fakes import Fake

import ppl
from ppl.cli import main

MODEL = "model { x ~ dnorm(mu, 1) }"


class Compiler:
    """Stands in for bind and build, and remembers what they were given."""

    def __init__(self, patch):
        self.sampler = Fake
        self.graph = SimpleNamespace(warnings=[], notes=[], describe=lambda: "the description")
        patch.setattr("ppl.graph.bind", self.bind, raising=False)
        patch.setattr("ppl.plan.Choices", lambda *choices: choices, raising=False)
        patch.setitem(sys.modules, "ppl.run.build", self)

    def bind(self, programs, data, seed):
        self.data, self.recursion_limit = data, sys.getrecursionlimit()
        return self.graph

    def build(self, graph, choices, monitor, starts):
        self.choices, self.monitor, self.starts = choices, monitor, starts
        compiled = self.compiled = self.sampler()
        compiled.explain, compiled.source = lambda: "the plan", lambda: "the code"
        return compiled


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("model.bug").write_text(MODEL)
    Path("data.json").write_text('{"mu": 2}')
    Path("inits.json").write_text('{"x": 5}')
    return Compiler(monkeypatch)


@pytest.fixture
def command(compiler, capsys):
    return lambda line: (main(line.split()), *capsys.readouterr())


def in_new_process(script, *words, **options):
    prelude = "import sys, pytest; from cli.test_commands import *\n"
    prelude += "compiler = Compiler(pytest.MonkeyPatch())\n"
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    words = [sys.executable, "-c", f"{prelude}{script}\nsys.exit(main())", *words]
    return subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True, **options)


def test_a_run_prints_a_table_and_saves_what_python_returns(command):
    code, out, err = command("run model.bug data.json --seed 3 --out x.npz")
    fit = ppl.Model(MODEL).sample({"mu": 2}, seed=3)
    assert (code, out, err) == (0, f"{fit}\n", "")
    with np.load("x.npz") as stored:
        np.testing.assert_array_equal(stored["x"], fit["x"])


def test_options_reach_the_compiler(command, compiler):
    code, out, _ = command(
        "run model.bug --inits inits.json data.json --set n=4 --monitor x,y[1:2] --monitor z "
        "--sampler eis-hmc --without a,b --eis-regressions 0 --eis-draws 3 --draws 2e3 --chains 2"
    )
    assert (code, out[:23]) == (0, "2 chains of 2,000 draws")
    assert (compiler.data["mu"].values, compiler.data["n"].values) == (2, 4)
    assert [start["x"].values for start in compiler.starts] == [5]
    assert [node.span.text for node in compiler.monitor] == ["x", "y[1:2]", "z"]
    assert compiler.choices == ("eis-hmc", {"a", "b"}, 0, 3)
    assert compiler.recursion_limit >= 20_000


def test_a_picked_seed_is_printed_and_repeats_the_run(command):
    _, out, _ = command("run model.bug")
    seed = re.search(r"seed (\d+)", out)[1]
    assert command(f"run model.bug --seed {seed}")[1] == out
    _, out, err = command("run model.bug --no-summary")
    assert not out
    assert err.startswith("seed ")


@pytest.mark.parametrize(("flags", "expected"), [("--max-sweeps 5000", 3), ("--draws 100", 0)])
def test_an_unconverged_run_names_its_laggards(command, compiler, flags, expected):
    compiler.sampler = lambda: Fake(1.0)
    code, out, err = command(f"run model.bug --seed 1 --out x.npz {flags}")
    assert code == expected
    assert "NOT CONVERGED" in out
    assert err.count("has not converged") == 1
    assert "x[1] (R-hat" in err
    assert Path("x.npz").exists()


def test_all_rows_shows_the_whole_table(command, compiler):
    compiler.sampler = lambda: Fake(width=50)
    assert "x[50]" not in command("run model.bug --seed 1")[1]
    assert "x[50]" in command("run model.bug --seed 1 --all-rows")[1]


@pytest.mark.parametrize(
    ("line", "out"),
    [("explain", "the plan"), ("explain --source", "the code"), ("check", "the description")],
)
def test_other_commands_print_their_text_and_any_warnings(command, compiler, line, out):
    compiler.graph.warnings = ["mind the prior"]
    assert command(f"{line} model.bug data.json") == (0, f"{out}\n", "warning: mind the prior\n")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run absent.bug", "absent.bug: cannot read the model"),
        ("check .", "cannot read the model"),
        ("check data.json", "data.json:1"),
        ("run model.bug absent.json", "absent.json"),
        ("run model.bug --out x.txt", "end the name in .npz"),
        ("run model.bug --out absent/x.npz", "cannot write"),
        ("run model.bug --draws 0", "draws must be"),
        ("run model.bug --draws inf", "draws must be"),
        ("check model.bug --seed -1", "seed must be"),
        ("run model.bug --monitor x[", "nodes to monitor"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(command, compiler, line, words):
    code, out, err = command(line)
    assert (code, out) == (2, "")
    assert words in err
    assert not hasattr(compiler, "compiled")


@pytest.mark.parametrize(("error", "expected"), [(MemoryError, 2), (KeyboardInterrupt, 130)])
def test_a_failure_while_compiling_gives_a_message(command, compiler, error, expected):
    def fail():
        raise error

    compiler.sampler = fail
    code, _, err = command("run model.bug")
    assert code == expected
    assert err.startswith(("error: out of memory", "interrupted"))


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_saves_the_draws_so_far(compiler):
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
def shown(path, number, sweeps):
    if number == 0 and 20_000 in sweeps:
        print("under way", flush=True)
    return path
compiler.sampler = lambda: Fake(shown=shown)
"""
    words = ["run", "model.bug", "--warmup=0", "--thin=100", "--draws=1e7", "--out=x.npz"]
    with in_new_process(script, *words, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert process.returncode == 130
    assert "interrupted after" in err
    with np.load("x.npz") as stored:
        assert stored["x"].shape[1] > 0
        assert np.abs(stored["x"]).min() > 0


def test_a_closed_pipe_is_silent(compiler):
    reader, writer = os.pipe()
    os.close(reader)
    with in_new_process("", "run", "model.bug", "--seed=1", stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == ""
    assert process.returncode == 0


def test_the_version_is_that_of_the_distribution():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    printed = subprocess.check_output([sys.executable, "-m", "ppl", "--version"], text=True)
    assert printed == f"ppl {project['version']}\n"


def test_heavy_libraries_load_late():
    script = "import sys, ppl.cli; assert 'numpy' not in sys.modules; import ppl.cli.run; "
    script += "assert not {'scipy', 'pandas', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_python_warns_and_prints_nothing(compiler, capsys):
    compiler.graph.warnings, compiler.graph.notes = ["mind the prior"], ["z is left out"]
    with pytest.warns((ppl.ModelWarning, ppl.ConvergenceWarning)) as caught:
        fit = ppl.Model.from_file("model.bug").sample("data.json", draws=20, seed=1)
    assert [warning.category for warning in caught] == [ppl.ModelWarning, ppl.ConvergenceWarning]
    assert {warning.filename for warning in caught} == {__file__}
    assert isinstance(fit, ppl.Fit)
    assert (fit.converged, fit.notes) == (False, ("z is left out",))
    assert capsys.readouterr() == ("", "")


def test_threads_may_share_a_model(compiler):
    model = ppl.Model(MODEL)
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda seed: model.sample(seed=seed), [1, 2, 1]))
    np.testing.assert_array_equal(fits[0]["x"], fits[2]["x"])
    assert not np.array_equal(fits[0]["x"], fits[1]["x"])


def test_a_path_is_not_a_model():
    with pytest.raises(ppl.ModelError, match="from_file"):
        ppl.Model(Path("model.bug"))
