"""Python that is started in a clone imports the clone's ppl, whichever one is installed."""

import shutil
import subprocess
import sys
from pathlib import Path


def test_a_clone_reads_its_own_grammar_and_library(tmp_path):
    for folder in ("ppl", "grammar", "stdlib"):
        shutil.copytree(Path(__file__).parents[1] / folder, tmp_path / folder)
    (tmp_path / "stdlib" / "more.bug").write_text("function twice(y) { 2 * y }")
    code = "import ppl; print(ppl.Model('model { x ~ dexp(twice(1)) }').explain())"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"x: drawn forward" in result.stdout, result.stderr
