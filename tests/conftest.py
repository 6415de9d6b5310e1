"""One cache of machine code for the whole test run, and seeded property tests."""

import os
import tempfile

from hypothesis import settings

settings.register_profile("ppl", derandomize=True, deadline=None, database=None)
settings.load_profile("ppl")


def pytest_configure(config):
    if not os.environ.get("PPL_CACHE_DIR"):
        folder = tempfile.TemporaryDirectory(prefix="ppl-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["PPL_CACHE_DIR"] = folder.name
