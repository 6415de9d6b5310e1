"""The long tests meet every seed before they fail, and print what they counted."""

import traceback
from collections import Counter

import pytest


@pytest.fixture
def tally(request, capsys):
    """Adds up what `check(seed)` counts, over the seeds."""

    def over(seeds, check):
        counts, failures = Counter(), []
        for seed in seeds:
            try:
                counts += check(seed)
            except Exception as error:
                failures.append(
                    f"seed {seed}: {''.join(traceback.format_exception(error, limit=-3))}"
                )
        with capsys.disabled():
            print(f"\n{request.node.name}: {len(failures)} failures")
            print("".join(f"  {count:9,} {what}\n" for what, count in sorted(counts.items())))
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        return counts

    return over
