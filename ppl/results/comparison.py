"""Several models of the same data, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl.errors import DataError
from ppl.results.cells import cell_name, listing, name_list
from ppl.results.criteria import PENALTIES, LogLikelihood, components, standard_error
from ppl.results.tables import as_html, as_text, printable

if TYPE_CHECKING:
    import pandas

_HEADINGS = {
    "elpd": "elpd",
    "se": "se",
    "difference": "difference",
    "se_difference": "se of it",
    "penalty": "penalty",
    "deviance": "-2 elpd",
}
_MOST_WAIC_VARIANCE = 0.4


class Comparison(Mapping[str, dict[str, dict[str, float]]]):
    """`comparison["LOO"]["model"]["elpd"]`. Each criterion lists the models, best first."""

    def __init__(self, models: Mapping[str, LogLikelihood], cautions: Sequence[str] = ()) -> None:
        _check_same_data(models)
        self.models, self._cautions = _on_common_units(models), cautions

    def __getitem__(self, criterion: str) -> dict[str, dict[str, float]]:
        found = {name: model.criteria[criterion] for name, model in self.models.items()}
        order = sorted(found, key=lambda name: -np.nan_to_num(found[name].elpd, nan=-np.inf))
        rows = {}
        for name in order:
            one, difference = found[name], found[name].pointwise - found[order[0]].pointwise
            figures = one.elpd, one.se, difference.sum(), standard_error(difference)
            rows[name] = dict(
                zip(_HEADINGS, map(float, (*figures, one.penalty, one.deviance)), strict=True)
            )
        return rows

    def __iter__(self) -> Iterator[str]:
        return iter(PENALTIES)

    def __len__(self) -> int:
        return len(PENALTIES)

    def to_dataframe(self) -> pandas.DataFrame:
        import pandas

        rows = {
            (criterion, name): row for criterion in self for name, row in self[criterion].items()
        }
        return pandas.DataFrame.from_dict(rows, "index").rename_axis(["criterion", "model"])

    @property
    def remarks(self) -> list[str]:
        first = next(iter(self.models.values()))
        lines = [
            f"elpd is the expected log predictive density of {first.units:,} units of "
            f"{name_list(first.observed)}: higher is better."
        ]
        lines += [f"The penalty of {name} is {penalty}." for name, penalty in PENALTIES.items()]
        for name, model in self.models.items():
            lines += [f"{name}: {remark}" for remark in (*model.notes, *_reliability(model))]
        return [*lines, *self._cautions]

    def _tables(self) -> Iterator[list[list[str]]]:
        for criterion in self:
            rows = self[criterion].items()
            lines = [[name, *(f"{figure:.1f}" for figure in row.values())] for name, row in rows]
            yield [[criterion, *_HEADINGS.values()], *lines]

    def __repr__(self) -> str:
        return "\n\n".join([*map(as_text, self._tables()), "\n".join(self.remarks)])

    def _repr_html_(self) -> str:
        from html import escape

        return "".join(map(as_html, self._tables())) + "<br>".join(map(escape, self.remarks))


def _reliability(model: LogLikelihood) -> Iterator[str]:
    k = model.criteria["LOO"].pareto_k
    assert k is not None
    if (high := np.flatnonzero(~(k <= model.k_limit))).size:
        worst = high[np.argsort(-k[high], kind="stable")]
        named = listing((f"{printable(model.unit_name(u))} ({k[u]:.2f})" for u in worst), len(high))
        yield f"LOO is unreliable, since Pareto k is over {model.k_limit:.2f} for {named}."
    else:
        yield f"Pareto k is at most {k.max():.2f}, within its limit of {model.k_limit:.2f}."
    with np.errstate(invalid="ignore"):
        wide = np.count_nonzero(~(model.values.var((0, 1)) <= _MOST_WAIC_VARIANCE))
    if wide:
        yield (
            f"WAIC is doubtful, since the variance of the log likelihood is over "
            f"{_MOST_WAIC_VARIANCE} in {wide:,} of the units."
        )


def _check_same_data(models: Mapping[str, LogLikelihood]) -> None:
    (first_name, first), *others = models.items()
    for name, model in others:
        if difference := _difference(first, model):
            hint = "criteria compare models of the same observations"
            if first.observed.keys() != model.observed.keys():
                hint += "; --of names the variables to count"
            raise DataError(f"{first_name} and {name} fit different data: {difference}", hint=hint)


def _difference(first: LogLikelihood, second: LogLikelihood) -> str:
    if first.observed.keys() != second.observed.keys():
        return f"one observes {name_list(first.observed)}, the other {name_list(second.observed)}"
    for name, one in first.observed.items():
        other = second.observed[name]
        if not np.array_equal(one.monitor.cells, other.monitor.cells):
            return f"they observe different cells of {name}"
        if (differs := ~np.isclose(one.values, other.values, rtol=1e-9, atol=1e-300)).any():
            k = differs.argmax()
            cell = cell_name(one.monitor, one.monitor.cells[k])
            return f"{cell} is {one.values[k]:.10g} in one and {other.values[k]:.10g} in the other"
    return ""


def _on_common_units(models: Mapping[str, LogLikelihood]) -> dict[str, LogLikelihood]:
    """Merge units until every model has the same. Independent units' log likelihoods add up."""
    starts = np.cumsum([0, *(model.units for model in models.values())])
    vertices = [m.cell_units + start for m, start in zip(models.values(), starts, strict=False)]
    common = components(starts[-1], np.tile(vertices[0], len(models)), np.concatenate(vertices))
    parts = zip(models.items(), np.split(common, starts[1:-1]), strict=True)
    return {name: model.merged(into) for (name, model), into in parts}
