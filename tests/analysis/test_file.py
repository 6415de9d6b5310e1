from dataclasses import fields
from pathlib import Path

import arviz
import h5py
import numpy as np
import pytest
import xarray
from analysis.models import GROUP_DATA, LINE_DATA, quietly, sample

import ppl
from ppl.results.layout import Layout, Monitor
from ppl.results.outcome import Outcome
from ppl.run.session import RESTARTED


def test_a_fit_comes_back_whole(groups, tmp_path):
    groups.save(tmp_path / "fit.nc")
    fit = ppl.load(tmp_path / "fit.nc")
    assert str(fit) == str(groups)
    for name in (field.name for field in fields(Outcome) if field.name != "layout"):
        np.testing.assert_array_equal(getattr(fit, name), getattr(groups, name))
    np.testing.assert_array_equal(fit.predict()["y"], groups.predict()["y"])
    assert fit.loo().elpd == groups.loo().elpd


def test_arviz_and_xarray_open_a_fit_which_holds_only_the_data_it_reads(groups, tmp_path):
    groups.save(tmp_path / "fit.nc")
    for data in (arviz.from_netcdf(tmp_path / "fit.nc"), groups.to_arviz()):
        effect = data.posterior["effect"].sel(effect_dim_0="south")
        np.testing.assert_array_equal(effect, groups["effect"][..., 3])
        np.testing.assert_array_equal(data.observed_data["y"], GROUP_DATA["y"])
        assert list(data.constant_data.data_vars) == ["group"]
        assert np.isfinite(data.sample_stats["lp"]).all()
    with xarray.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert "precision ~ dgamma(2, 1)" in tree.attrs["model"]


def test_a_fit_needs_none_of_its_included_files(tmp_path):
    (tmp_path / "outer.bug").write_text('include "inner.bug"')
    (tmp_path / "inner.bug").write_text("function line(a, b, x) { a + b * x }")
    text = """include "outer.bug"
    model {
      for (i in 1:12) { y[i] ~ dnorm(line(a, b, x[i]), 4) }
      a ~ dnorm(0, 0.25); b ~ dnorm(0, 0.25)
    }"""
    first = ppl.Model(text, folder=tmp_path).sample(LINE_DATA, seed=1, out=tmp_path / "fit.nc")
    for path in tmp_path.glob("*.bug"):
        path.unlink()
    fit = ppl.load(tmp_path / "fit.nc").resume(1500)
    np.testing.assert_array_equal(fit["b"][:, :1000], first["b"])
    assert RESTARTED not in fit.notes


def test_a_fit_in_the_first_format_still_opens_and_continues(tmp_path):
    fit = ppl.load(Path(__file__).with_name("format-1.nc"))
    assert (fit.chains, fit.draws, fit.seed) == (2, 20, 1)
    assert fit.summary()["effect[south]"]["mean"] == pytest.approx(4.3448049)
    assert fit.predict()["y"].shape == (2, 20, 20)
    assert np.isfinite(fit.waic().elpd)
    longer = quietly(fit.resume, 2000, out=tmp_path / "fit.nc")
    np.testing.assert_array_equal(longer["mu"][:, :20], fit["mu"])
    assert RESTARTED in longer.notes


def test_other_files_are_refused(line, tmp_path):
    path = tmp_path / "fit.nc"
    line.save(path)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["ppl_format"] = 2
    with pytest.raises(ppl.DataError, match="newer format"):
        ppl.load(path)
    for content in (b"", b"model { }", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ppl.DataError, match="not a fit"):
            ppl.load(path)


def test_recording_states_changes_no_draw():
    text = "model { t ~ dexp(rate) I(2, ); rate ~ dgamma(1, 1); u ~ dexp(rate) }"
    fit, bare = (sample(text, {}, draws=50, states=states) for states in (None, 0))
    np.testing.assert_array_equal(fit.matrix, bare.matrix)
    assert sorted(fit.states) == ["rate", "t"]
    assert fit.states["t"].min() > 2
    with pytest.raises(ppl.OptionError, match="no whole states"):
        bare.predict()


def test_thousands_of_variables_share_their_dimensions(tmp_path):
    layout = Layout(tuple(Monitor.whole(f"a{k}") for k in range(4200)))
    ppl.Draws(layout, np.arange(4200.0).reshape(1, 1, -1)).save(tmp_path / "many.nc")
    with h5py.File(tmp_path / "many.nc") as root:
        group = root["posterior"]
        assert group["a4199"][0, 0] == 4199
        assert group["a4199"].dims[1][0] == group["draw"]
        assert h5py.h5ds.is_attached(group["a0"].id, group["draw"].id, 1)
