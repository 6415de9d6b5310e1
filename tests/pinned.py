"""Text that is kept in a file, so that a change to it shows in review."""

import os


def assert_pinned(path, text):
    """`PPL_REFRESH=1 pytest -k pinned` rewrites every such file."""
    if os.environ.get("PPL_REFRESH"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8"), "if this is intended, run again with PPL_REFRESH=1"
