import numpy as np
import pytest
from run.fakes import whole

from ppl.errors import OptionError
from ppl.results.export import check_destination, check_file_size
from ppl.results.fit import Fit
from ppl.results.layout import Layout, Monitor, UpdateReport


def fit_of(*monitors, draws=500, **fields):
    layout = Layout(monitors)
    matrix = np.random.default_rng(0).standard_normal((2, draws, layout.width))
    return Fit(layout, matrix, seed=7, warmup=100, thin=1, ess=1000, **fields)


@pytest.fixture
def fit():
    partial = Monitor("b", (2, 3), np.array([4, 1]), np.array([0]), np.array([2.5]))
    labelled = whole("file", 2, 2, labels=(("north", "south"), ()))
    updates = (UpdateReport("b", "Metropolis", 0.437), UpdateReport("a", "slice"))
    return fit_of(whole("a"), partial, labelled, updates=updates, notes=("z is left out.",))


def test_arrays_have_the_shape_of_their_variable(fit):
    assert list(fit) == ["a", "b", "file"]
    np.testing.assert_array_equal(fit["a"], fit.matrix[..., 0])
    np.testing.assert_array_equal(fit["file"][..., 1, 0], fit.matrix[..., 5])
    assert np.shares_memory(fit["file"], fit.matrix)
    _, first, second, *_ = fit.matrix[1, 9]
    np.testing.assert_array_equal(fit["b"][1, 9], [[2.5, second, np.nan], [np.nan, first, np.nan]])


def test_an_unknown_name_gets_a_suggestion(fit):
    with pytest.raises(KeyError, match="did you mean file"):
        fit["files"]


def test_the_summary_names_and_describes_each_cell(fit):
    summary = fit.summary(level=0.9)
    assert list(summary)[:6] == [
        "a",
        "b[1,1]",
        "b[1,2]",
        "b[2,2]",
        "file[north,1]",
        "file[north,2]",
    ]
    draws, row = fit["b"][..., 1, 1], summary["b[2,2]"]
    assert [row["mean"], row["sd"]] == pytest.approx([draws.mean(), draws.std(ddof=1)])
    interval = [row["lower"], row["median"], row["upper"]]
    assert interval == pytest.approx(np.quantile(draws, [0.05, 0.5, 0.95]))
    assert (summary["b[1,1]"]["mean"], summary["b[1,1]"]["sd"]) == (2.5, 0)
    assert list(fit.summary("a")) == ["a"]


def test_the_description_holds_the_run_the_updates_and_the_notes(fit):
    text = str(fit)
    assert text.startswith("2 chains of 500 draws, after 100 sweeps of warm-up; seed 7")
    assert "b (Metropolis): acceptance rate 44%\nz is left out." in text
    assert "slice" not in text


def test_the_table_fits_a_screen_and_shows_every_variable():
    summary = fit_of(whole("a", 300), whole("b", 20, 20), whole("c", 3), whole("d")).summary()
    lines = str(summary).splitlines()
    assert 28 <= len(lines) <= 31
    assert max(map(len, lines)) <= 100
    assert {"a[1]", "b[1,1]", "c[3]", "d", "..."} <= {line.split()[0] for line in lines}
    assert len(summary.table(None).splitlines()) == 705


def test_a_small_spread_about_a_large_mean_is_visible():
    fit = fit_of(whole("year"))
    fit.matrix[...] = 1987.5 + fit.matrix / 100
    assert "1987.48" in str(fit.summary())


def test_a_saved_file_holds_the_same_arrays(fit, tmp_path):
    fit.save(tmp_path / "x.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["x.npz"]
    with np.load(tmp_path / "x.npz") as stored:
        assert list(stored) == list(fit)
        for name in fit:
            np.testing.assert_array_equal(stored[name], fit[name], strict=True)


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "x.npz").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", full_disk)
    with pytest.raises(OptionError, match="No space left"):
        fit.save(tmp_path / "x.npz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["x.txt", "x", "missing/x.npz", "folder.npz", "x" * 300 + ".npz"])
def test_a_bad_destination_is_refused(name, tmp_path):
    (tmp_path / "folder.npz").mkdir()
    with pytest.raises(OptionError, match="cannot write"):
        check_destination(tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 1


def test_one_cell_of_a_huge_variable_is_summarised_but_not_expanded():
    fit = fit_of(Monitor("y", (10**7,), np.array([5]), np.empty(0, int), np.empty(0)))
    assert list(fit.summary()) == ["y[6]"]
    with pytest.raises(OptionError, match="limit"):
        fit["y"]
    with pytest.raises(OptionError, match="limit"):
        check_file_size(fit.layout, 1000)
