"""A fit as one HTML page, which runs no script and fetches nothing."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

import numpy as np
from matplotlib.figure import Figure

from ppl import __version__
from ppl.analysis import plots
from ppl.analysis.diagram import MOST_VARIABLES, diagram, parents_of
from ppl.analysis.predict import predict
from ppl.errors import PplError
from ppl.graph.dependence import needs_first
from ppl.results.cells import name_list
from ppl.results.diagnostics import spacing
from ppl.results.draws import Draws
from ppl.results.layout import Layout
from ppl.results.tables import as_html
from ppl.results.verdict import RHAT_LIMIT
from ppl.run.archive import Archive

_ROWS, _MORE_ROWS = 30, 500  # of the summary, and of its unfolded form
_MOST_ARRAYS, _MOST_CHECKS = 6, 3
_REPLICATES, _MOST_REPLICATED = 400, 10_000_000  # data sets, and numbers in them all
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_BY_CHAIN = {
    "trace": ("Traces", "Each colour is a chain. They should overlap, with no trend."),
    "rank": ("Ranks", "Each chain's share of the pooled ranks. All should stay near the dashes."),
    "density": ("Densities", "Each chain's estimate of the posterior. They should agree."),
    "autocorrelation": ("Autocorrelations", "By lag in draws. The sooner they fall, the better."),
}
_BANDS = "The median, with the central 50% and 95% intervals."


def page(fit: Archive) -> str:
    sections = [(title, "\n".join(parts)) for title, parts in _sections(fit)]
    sections = [(title, body) for title, body in sections if body]
    links = "".join(f'<a href="#part{k}">{title}</a>' for k, (title, _) in enumerate(sections))
    name = escape(fit.problem.model.name)
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{name}</title><style>",
            files("ppl.analysis").joinpath("report.css").read_text("utf-8"),
            f"</style></head><body><h1>{name}</h1>",
            _verdict(fit),
            f"<nav>{links}</nav>",
            *(f'<h2 id="part{k}">{title}</h2>\n{body}' for k, (title, body) in enumerate(sections)),
            f"<p><small>Written by ppl {__version__}.</small></p></body></html>\n",
        ]
    )


def _sections(fit: Archive) -> Iterator[tuple[str, Iterable[str]]]:
    yield "Summary", _summary(fit)
    if fit.draws and fit.layout.width:
        shown, count = plots.telling(fit), fit.layout.width
        which = f"Of {count:,} scalars, these are the worst mixing and the main ones. "
        for kind, (title, advice) in _BY_CHAIN.items():
            advice = which * (kind == "trace" and count > shown.layout.width) + advice
            yield title, [_text(advice), _image(plots.figure(kind, shown), title)]
    series, others = _arrays(fit)
    for title, plot, arrays in (
        ("Arrays", plots.intervals, others),
        ("Series", plots.band, series),
    ):
        images = [_image(plot(draws), next(iter(draws))) for draws in arrays[:_MOST_ARRAYS]]
        rest = name_list([next(iter(draws)) for draws in arrays[_MOST_ARRAYS:]])
        yield title, images and [_text(_BANDS + (rest and f" Not shown: {rest}.")), *images]
    yield "Predictive check", _checks(fit)
    yield "Model", _model(fit)
    yield "Plan", [_text("How each unknown was updated."), f"<pre>{escape(fit.plan)}</pre>"]


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _image(figure: Figure, title: str) -> str:
    assert isinstance(figure, plots.Picture)
    content = b64encode(figure._repr_png_()).decode()
    return f'<img alt="{escape(title)}" src="data:image/png;base64,{content}">'


def _verdict(fit: Archive) -> str:
    if fit.converged:
        words = (
            "<strong>The run has converged.</strong> The chains agree with each other (R-hat is "
            f"under {RHAT_LIMIT}), and every monitored quantity is worth at least {fit.ess:,.0f} "
            "independent draws. That vouches for the computation, not for the model."
        )
    else:
        words = (
            "<strong>The run has not converged: do not rely on these figures.</strong> "
            "<code>ppl resume</code> can run it for longer."
        )
    points = "".join(f"<li>{escape(point)}</li>" for point in (*fit.problems, *fit.warnings))
    points = points and f"<ul>{points}</ul>"
    return f'<div class="verdict {"good" if fit.converged else "bad"}"><p>{words}</p>{points}</div>'


def _summary(fit: Archive) -> Iterator[str]:
    summary = fit.summary()
    yield _text(f"{fit.heading}.")
    yield f'<div class="wide">{as_html(summary.lines(_ROWS, with_mode=True))}</div>'
    if fit.layout.width > _ROWS:
        table = as_html(summary.lines(_MORE_ROWS, with_mode=True))
        yield f'<details class="wide"><summary>More rows</summary>{table}</details>'
    yield from map(_text, fit.remarks[:-1])


def _arrays(fit: Archive) -> tuple[list[Draws], list[Draws]]:
    """The series, which depend on their own earlier cells, and the other arrays."""
    parents = parents_of(fit.problem.model.programs[0].model)
    series: list[Draws] = []
    others: list[Draws] = []
    for name in dict.fromkeys([*fit, *fit.states]):
        source = fit if name in fit else fit.states
        monitor = source.find(name)[0]
        if source.draws and len(monitor.cells) > 1:
            is_series = name in needs_first(parents.get(name, ()), parents.__getitem__)
            (series if is_series else others).append(source.part(Layout((monitor,))))
    return series, others


def _checks(fit: Archive) -> Iterator[str]:
    data, states = fit.problem.values, fit.states
    # Data that are all alike, as in the zeros trick, show nothing.
    names = [n for n in fit.observed if n in data and len(np.unique(data[n])) > (data[n].size > 1)]
    if not (names and states.draws):
        return
    most = max(
        1,
        min(_REPLICATES, _MOST_REPLICATED // sum(data[n].size for n in fit.observed if n in data)),
    )
    few = Draws(states.layout, states.matrix[:, :: spacing(states.chains * states.draws, most)])
    try:
        replicates = predict(fit.problem, few, {}, None, (), (), fit.seed)
        yield _text("Data that the fitted model simulates should look like the real data.")
        for name in [name for name in names if name in replicates][:_MOST_CHECKS]:
            yield _image(plots.check(replicates, name, data[name]), name)
    except PplError as error:
        yield _text(f"The data cannot be replicated: {error.message}.")


def _model(fit: Archive) -> Iterator[str]:
    if picture := diagram(fit.problem.model.programs[0].model, {*fit.observed, *fit.problem.data}):
        yield _text("Shaded variables are observed, and square ones computed. A frame is a loop.")
        yield picture
    else:
        yield _text(f"A graph of over {MOST_VARIABLES} variables is not drawn.")
    yield f"<pre>{escape(fit.problem.model.text)}</pre>"
