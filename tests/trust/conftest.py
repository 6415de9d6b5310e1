"""Rules that apply to small models, and long tests that meet every seed before they fail."""

import traceback
from collections import Counter

import pytest

#: Rules that would not pay on so small a model are made to apply all the same.
THRESHOLDS = {
    "gaussian_groups.LEAST_ROWS": 1,
    "merge.LEAST_ROWS": 2,
    "sum_out.LEAST_LATENTS": 2,
    "sum_out.LATENTS_EACH": 0,
    "sum_out.LABELS_EACH": 0,
}


@pytest.fixture
def eager_rules(monkeypatch):
    for name, value in THRESHOLDS.items():
        monkeypatch.setattr(f"ppl.plan.rules.{name}", value)


@pytest.fixture
def tally(request, capsys):
    """Adds up and prints what `check(seed)` counts, over the seeds."""
    counts, failures = Counter(), []

    def over(seeds, check):
        for seed in seeds:
            try:
                counts.update(check(seed))
            except Exception as error:
                trace = "".join(traceback.format_exception(error, limit=-3))
                failures.append(seed)
                with capsys.disabled():
                    print(f"\nseed {seed}: {trace}", flush=True)
        assert not failures
        return counts

    yield over
    with capsys.disabled():  # also after Ctrl-C
        print(f"\n{request.node.name}: {len(failures)} failures")
        print("".join(f"  {count:9,} {what}\n" for what, count in sorted(counts.items())))
