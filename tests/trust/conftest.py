"""Rules that apply to small models, and long tests that meet every seed before they fail."""

import traceback
from collections import Counter, defaultdict

import pytest

#: Rules that would not pay on so small a model are made to apply all the same.
THRESHOLDS = {
    "gaussian_groups.LEAST_ROWS": 1,
    "field.LEAST_EFFECTS": 2,
    "merge.LEAST_ROWS": 2,
    "recentre.LEAST_STEPS": 2,
    "shear.LEAST_EFFECTS": 2,
    "sparse.LEAST_TERMS": 1,
    "sparse.MOST_KEPT": 0.9,
    "sum_out.LEAST_LATENTS": 2,
    "sum_out.LEAST_BESIDE_ONE": 0,
    "sum_out.LATENTS_EACH": 0,
    "sum_out.LABELS_EACH": 0,
    "walk.LEAST_DISCRETE": 1,
}


@pytest.fixture
def eager_rules(monkeypatch):
    for name, value in THRESHOLDS.items():
        monkeypatch.setattr(f"ppl.plan.rules.{name}", value)


@pytest.fixture
def tally(record_property, monkeypatch, tmp_path):
    """Adds up what `check(seed)` counts over the seeds, and reports every seed that fails."""
    # So many trees would push the machine code out of the cache.
    monkeypatch.setattr("ppl.syntax.items.default_folder", lambda: tmp_path)

    def over(seeds, check):
        counts, failures = Counter(), []
        for seed in seeds:
            try:
                counts.update(check(seed))
            except Exception as error:
                trace = "".join(traceback.format_exception(error, limit=-3))
                failures.append(f"seed {seed}: {trace}")
        record_property("tally", dict(counts, failures=len(failures)))
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        return counts

    return over


def pytest_terminal_summary(terminalreporter):
    totals = defaultdict(Counter)
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        if counts := dict(getattr(report, "user_properties", ())).get("tally"):
            totals[report.head_line.partition("[")[0]].update(counts)
    for test, counts in totals.items():
        terminalreporter.section(test)
        for what, count in sorted(counts.items()):
            terminalreporter.line(f"{count:9,} {what}")
