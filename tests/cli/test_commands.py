"""The command line, and the Python interface under it."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from analysis.models import GROUP_DATA, GROUPS, LINE, LINE_DATA

import ppl
from ppl.cli import COMMANDS, main
from ppl.plan import SAMPLERS

SLOW = "groups.bug groups.json --sampler gibbs --seed 1"


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.bug").write_text(LINE)
    Path("data.json").write_text(json.dumps(LINE_DATA, default=list))
    Path("groups.bug").write_text(GROUPS)
    Path("groups.json").write_text(json.dumps(GROUP_DATA, default=list))
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def saved(command):
    command("run model.bug data.json --seed 3 --out fit.nc")
    return ppl.load("fit.nc")


def test_a_run_prints_a_table_and_saves_what_python_returns(command):
    code, out, err = command("run model.bug data.json --seed 3 --out x.npz")
    fit = ppl.Model(LINE).sample(LINE_DATA, seed=3)
    assert (code, out, err) == (0, f"{fit}\n", "")
    with np.load("x.npz") as stored:
        assert list(stored) == ["a", "b"]
        np.testing.assert_array_equal(stored["b"], fit["b"])


def test_by_default_a_run_saves_under_a_new_name(command):
    Path("model-fit.nc").write_text("mine")
    assert command("run model.bug data.json")[2] == "saved as model-fit-2.nc\n"
    assert ppl.load("model-fit-2.nc").converged
    assert command("run model.bug data.json --no-save")[2] == ""
    assert command("run model.bug")[0] == 2
    assert sorted(map(str, Path().glob("*.nc"))) == ["model-fit-2.nc", "model-fit.nc"]
    assert Path("model-fit.nc").read_text() == "mine"


def test_options_reach_the_run(command):
    Path("inits.json").write_text('{"mu": 5}')
    code, _, _ = command(
        "run groups.bug --inits inits.json groups.json --monitor mu,effect[1:2] --monitor tau "
        "--sampler gibbs --without censored --draws 2e2 --chains 2 --states 50 --out fit.nc"
    )
    fit = ppl.load("fit.nc")
    assert (code, fit.matrix.shape, fit.states.draws) == (0, (2, 200, 4), 50)
    assert (fit.choices["sampler"], fit.choices["without"]) == ("gibbs", ["censored"])
    assert any("starting values" in note for note in fit.notes)


def test_a_picked_seed_is_printed_and_repeats_the_run(command):
    _, out, _ = command("run model.bug data.json")
    seed = re.search(r"seed (\d+)", out)[1]
    assert command(f"run model.bug data.json --seed {seed}")[1] == out
    _, out, err = command("run model.bug data.json --no-summary")
    assert not out
    assert err.startswith("seed ")


@pytest.mark.parametrize(("flags", "expected"), [("--max-sweeps 300", 3), ("--draws 100", 0)])
def test_an_unconverged_run_names_its_laggards_and_can_be_extended(command, flags, expected):
    code, out, err = command(f"run {SLOW} --out fit.nc {flags}")
    assert code == expected
    assert "NOT CONVERGED" in out
    assert err.count("has not converged") == 1
    assert "precision (" in err
    assert "already ended" in command("resume fit.nc")[2]
    code, out, err = command("resume fit.nc --draws 3000")
    assert (code, out[:23], err) == (0, "4 chains of 3,000 draws", "")
    assert ppl.load("fit.nc").converged


def test_explain_and_check_print_their_text(command):
    model = ppl.Model(LINE)
    assert command("explain model.bug data.json") == (0, f"{model.explain(LINE_DATA)}\n", "")
    assert command("check model.bug data.json") == (0, f"{model.check(LINE_DATA)}\n", "")
    assert "def routine" in command("explain model.bug data.json --source")[1]


def test_a_summary_comes_as_a_table_csv_or_json(command, saved):
    flags = "summary fit.nc --level 0.8 --interval hdi --monitor b --probability b>0.5"
    expected, share = saved.summary(level=0.8, interval="hdi")["b"], (saved["b"] > 0.5).mean()
    assert f"P(b>0.5) = {share:.3f} (MCSE" in command(flags)[1]
    rows = json.loads(command(f"{flags} --format json")[1])
    assert (list(rows), rows["b"], rows["P(b>0.5)"]["mean"]) == (["b", "P(b>0.5)"], expected, share)
    row, _ = csv.DictReader(io.StringIO(command(f"{flags} --format csv")[1]))
    assert float(row["mode"]) == expected["mode"]


def test_a_fit_is_exported_predicted_from_and_compared(command, saved):
    assert command("export fit.nc --coda coda --out draws.csv") == (0, "", "")
    assert Path("coda/CODAindex.txt").read_text() == "a 1 1000\nb 1001 2000\n"
    assert command("export fit.nc --out other.nc --log-likelihood")[0] == 0
    assert (
        command("compare fit.nc other.nc")[1] == f"{ppl.compare([saved, ppl.load('other.nc')])}\n"
    )
    assert command("predict fit.nc --set x=[5,6] --out new.npz")[0] == 0
    with np.load("new.npz") as stored:
        np.testing.assert_array_equal(stored["y"], saved.predict({"x": [5, 6]})["y"])


def test_simulated_files_are_fitted_in_a_batch(command):
    for seed in (1, 2):
        assert command(f"simulate model.bug data.json --seed {seed} --out s{seed}.json")[0] == 0
    line = "batch model.bug s1.json s2.json --out fits --cores 1 --seed 1"
    assert command(line) == (0, "s1: converged\ns2: converged\n2 converged\n", "")
    Path("s2.json").write_text("{")
    code, out, err = command(line)
    assert (code, out) == (2, "s1: converged (already fitted)\ns2: failed\n1 converged, 1 failed\n")
    assert err.startswith("error: s2: ")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run absent.bug", "absent.bug: cannot read the model"),
        ("check .", "cannot read the model"),
        ("check data.json", "data.json:1"),
        ("run model.bug absent.json", "absent.json"),
        ("run model.bug --out x.txt", "end the name in .nc or .npz"),
        ("run model.bug --out absent/x.npz", "cannot write"),
        ("run model.bug --draws 0", "draws must be"),
        ("run model.bug --draws inf", "draws must be"),
        ("run model.bug --checkpoint -1", "checkpoint must be"),
        ("check model.bug --seed -1", "seed must be"),
        ("run model.bug --monitor x[", "nodes to monitor"),
        ("resume absent.nc", "cannot read the fit"),
        ("summary data.json", "not a fit"),
        ("export fit.nc", "give --coda DIR or --out FILE"),
        ("predict fit.nc --out absent/x.csv", "cannot write"),
        ("batch model.bug data.json --out data.json", "cannot write"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(command, monkeypatch, line, words):
    monkeypatch.delattr("ppl.run.job.build")
    code, out, err = command(line)
    assert (code, out) == (2, "")
    assert words in err


@pytest.mark.parametrize(("error", "expected"), [(MemoryError, 2), (KeyboardInterrupt, 130)])
def test_a_failure_while_compiling_gives_a_message(command, monkeypatch, error, expected):
    def fail(*_):
        raise error

    monkeypatch.setattr("ppl.run.job.build", fail)
    code, _, err = command("run model.bug data.json")
    assert code == expected
    assert err.startswith(("error: out of memory", "interrupted"))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(capsys, name):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    text = capsys.readouterr().out
    assert text.startswith(f"usage: ppl {name}")
    assert "--sampler" not in text or SAMPLERS[1] in text


def test_a_warm_run_loads_no_heavy_library_and_a_closed_pipe_is_silent(saved):
    script = "import sys, ppl.cli; assert 'numpy' not in sys.modules; code = ppl.cli.main()\n"
    script += "heavy = {'scipy', 'pandas', 'numba', 'matplotlib', 'xarray'} & set(sys.modules)\n"
    script += "sys.exit(code or str(heavy or '') or 0)"
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-c", script, "run", "model.bug", "data.json", "--out=fit.nc"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_version_is_that_of_the_distribution():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    printed = subprocess.check_output([sys.executable, "-m", "ppl", "--version"], text=True)
    assert printed == f"ppl {project['version']}\n"


def test_python_warns_and_prints_nothing(capsys):
    with pytest.warns((ppl.ModelWarning, ppl.ConvergenceWarning)) as caught:
        fit = ppl.Model(LINE).sample(LINE_DATA, monitor="a,y", draws=20, seed=1)
    assert [warning.category for warning in caught] == [ppl.ModelWarning, ppl.ConvergenceWarning]
    assert {warning.filename for warning in caught} == {__file__}
    assert isinstance(fit, ppl.Fit)
    assert not fit.converged
    assert capsys.readouterr() == ("", "")


def test_threads_may_share_a_model():
    model = ppl.Model(LINE)
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda seed: model.sample(LINE_DATA, seed=seed), [1, 2, 1]))
    np.testing.assert_array_equal(fits[0]["a"], fits[2]["a"])
    assert not np.array_equal(fits[0]["a"], fits[1]["a"])


def test_a_path_is_not_a_model():
    with pytest.raises(ppl.ModelError, match="from_file"):
        ppl.Model(Path("model.bug"))


@pytest.mark.parametrize(
    "line",
    [
        "run model.bug data.csv --out ./data.csv",
        "run model.bug data.json --inits data.csv --out data.csv",
        "predict fit.nc data.csv --out data.csv",
        "predict fit.nc --out fit.nc",
        "simulate model.bug data.json --out data.json",
    ],
)
def test_an_input_is_never_overwritten(command, saved, line):
    Path("data.csv").write_text("x,y\n1,2\n3,4\n")
    before = (out := Path(line.split()[-1])).read_bytes()
    code, _, err = command(line)
    assert (code, out.read_bytes()) == (2, before)
    assert "would overwrite an input" in err


def test_a_label_names_a_cell_to_monitor_and_a_cell_of_the_mode(command):
    command("run groups.bug groups.json --seed 1 --out fit.nc")
    rows = json.loads(command("summary fit.nc --monitor effect[south] --format json")[1])
    assert list(rows) == ["effect[south]"]
    draws = ppl.load("fit.nc")["effect"][..., 3]
    assert rows["effect[south]"]["mean"] == pytest.approx(draws.mean())
    peaks = dict(line.split() for line in command("mode groups.bug groups.json")[1].splitlines())
    expected = ppl.Model(GROUPS).mode(GROUP_DATA)["effect"][3]
    assert float(peaks["effect[south]"]) == pytest.approx(expected, rel=1e-5)


def test_a_log_likelihood_needs_a_file_that_can_hold_it(command, saved):
    code, _, err = command("export fit.nc --coda coda --log-likelihood")
    assert code == 2 and "only a .nc file" in err
