import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from analysis.models import LINE_DATA, sample
from matplotlib.figure import Figure

import ppl
from ppl.analysis import plots
from ppl.analysis.diagram import diagram
from ppl.results.layout import Layout, Monitor
from ppl.run.problem import ModelText

WALK = """model {
  level[1] ~ dnorm(0, 1)
  for (t in 2:12) { level[t] ~ dnorm(level[t - 1], tau) }
  for (t in 1:12) { y[t] ~ dnorm(level[t], 4) }
  tau ~ dgamma(2, 1)
}"""


def headings(page):
    return re.findall(r"<h2[^>]*>(.*?)</h2>", page)


@pytest.fixture(scope="module")
def report(groups, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    groups.report(path)
    return path


def test_the_page_begins_with_the_verdict_and_needs_nothing_else(report):
    page = report.read_text()
    assert page.index("The run has converged.") < page.index("<h2")
    assert ", ".join(headings(page)) == (
        "Summary, Traces, Ranks, Densities, Autocorrelations, Arrays, Predictive check, Model, Plan"
    )
    assert {link[0] for link in re.findall(r'(?:src|href)="(data:|#|.)', page)} == {"d", "#"}
    assert "<script" not in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the chromium browser")
def test_a_browser_shows_every_picture_and_labels_as_text(report, tmp_path):
    frame = tmp_path / "frame.html"
    frame.write_text(f"""<iframe src="{report.as_uri()}" width="1100" onload="
      const page = this.contentDocument, shown = [...page.images].filter(i => i.naturalWidth > 0);
      document.body.textContent = [`${{shown.length}} of ${{page.images.length}} pictures`,
        `${{page.scripts.length}} scripts`, `overflow ${{page.body.scrollWidth > 1100}}`,
        page.body.innerText].join()"></iframe>""")
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    command = ["chromium", *flags.split(), "--allow-file-access-from-files", frame.as_uri()]
    command += [f"--user-data-dir={tmp_path}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    text = unescape(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert "6 of 6 pictures,0 scripts,overflow false" in text
    assert "effect[<script>alert(1)</script>]" in text
    assert "effect[=1+1]" in text


def test_an_unmonitored_series_gets_a_band_and_a_short_run_a_warning(tmp_path):
    fit = sample(WALK, {"y": LINE_DATA["y"]}, draws=3, monitor="tau", sampler="gibbs")
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Series" in headings(page)
    assert "do not rely on these figures" in page
    median = fit.plot_band("level").axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(median, np.median(fit.states["level"], (0, 1)))


def test_each_plot_is_a_figure_of_what_was_asked_for(groups):
    for plot in (groups.plot_rank, groups.plot_density, groups.plot_autocorrelation):
        titles = [axes.get_title("left") for axes in plot("mu", "effect[4]").axes]
        assert titles == ["mu", "effect[south]"]
    trace = groups.plot_trace("tau").axes[0].lines[2].get_ydata()
    np.testing.assert_array_equal(trace, groups["tau"][2, :: -(-groups.draws // 1000)])
    assert isinstance(groups.plot_check(), Figure)
    assert len(groups.plot_intervals("effect").axes[0].get_yticks()) == 4
    with pytest.raises(ppl.OptionError, match="no such variable"):
        groups.plot_trace("nu")


def test_of_many_scalars_the_worst_is_shown_and_odd_values_do_no_harm(groups):
    matrix = np.random.default_rng(0).normal(size=(2, 100, 500))
    matrix[..., 321] = matrix[..., 321].cumsum(1)
    many = replace(groups, layout=Layout((Monitor.whole("x", 500),)), matrix=matrix)
    assert "x[322]" in plots.telling(many).summary()
    matrix[..., :4] = np.nan, np.inf, 1e300, 0.5
    odd = many.part(Layout((Monitor.whole("x", 4),)))
    for kind in ("trace", "rank", "density", "autocorrelation"):
        assert plots.figure(kind, odd)._repr_png_().startswith(b"\x89PNG")


def test_the_graph_has_a_plate_for_each_loop_and_an_arrow_for_each_parent():
    picture = diagram(ModelText.parse("walk", WALK).programs[0].model, ["y"])
    assert re.findall(r'class="loop".*?>(.*?)<', picture) == ["t in 1:12", "t in 2:12"]
    assert picture.count('class="arrow"') == 3
    assert picture.count('class="observed"') == 1
