"""The examples in the documentation, run as a reader would run them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ppl.cli import main

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    found = BLOCK.findall((DOCS / page).read_text("utf-8"))
    assert found
    return found


@pytest.mark.parametrize("page", ["tutorial.md", "fits.md", "python.md"])
def test_the_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, namespace)
        else:
            for line in text.splitlines():
                assert main(shlex.split(line)[1:]) == 0, line


def test_the_example_in_r_runs(tmp_path):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(coda)"]).returncode:
        pytest.skip("needs R with the coda package")
    ((_, _, script),) = blocks("from-r.md")
    (tmp_path / "example.R").write_text(script)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["Rscript", "example.R"], cwd=tmp_path, env={**os.environ, "PATH": path})
    assert done.returncode == 0
