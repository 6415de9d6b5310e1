"""The manual and the reference keep up with the language."""

import re
import runpy
from pathlib import Path

import pytest
from language.running import bound
from pinned import assert_pinned

from ppl.expr.primitives import PRIMITIVES
from ppl.graph.arrays import ARRAY_FUNCTIONS

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "language.md").read_text("utf-8")


def test_pinned_reference():
    script = runpy.run_path(str(DOCS / "make_reference.py"))
    assert_pinned(script["PAGE"], script["page"]())


def test_the_manual_names_every_built_in():
    built_in = {*ARRAY_FUNCTIONS, *(name for name, p in PRIMITIVES.items() if p.public)}
    mentioned = re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", MANUAL)))
    assert set(filter(str.isidentifier, built_in)) - {*mentioned, "neg"} == set()


@pytest.mark.parametrize("text", re.findall(r"```bugs\n(.*?)```", MANUAL, re.DOTALL))
def test_the_manuals_models_are_valid(text):
    data = {"y": [1, 2], "x": [0, 1], "time": [1, None], "censored": [0, 1], "last.seen": [2, 2]}
    assert "observed" in bound(text, **data).describe()
