"""The tests have teeth: each fault, planted alone in a copy of the package, fails a named test."""

import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

GENERATED = "test_generated.py::test_uncompiled_code_agrees_with_the_reference"
KERNEL = "test_joint.py::test_a_kernel_keeps_the_joint_distribution[{}]".format
RULE = "test_joint.py::test_a_rule_keeps_the_posterior[{}]".format

#: The file, the text in it, what replaces that, and the test that must then fail.
FAULTS = {
    "a missing truncation constant": (
        "graph/nodes.py",
        "density - self.log_truncated_mass",
        "density",
        GENERATED,
    ),
    "an index off by one": (
        "graph/indexing.py",
        'op("whole", axis.index.expr) - 1',
        'op("whole", axis.index.expr)',
        GENERATED,
    ),
    "a missed child": (
        "graph/dependence.py",
        "(offsets[place + 1] - start)",
        "np.minimum(offsets[place + 1] - start, 4)",
        GENERATED,
    ),
    "a stale stored node": (
        "plan/rules/conjugate.py",
        "runs += target.refresh(part.cells.items)",
        "",
        GENERATED,
    ),
    "a wrong derivative": (
        "expr/primitives.py",
        "(1 / b, -y * (1 / b))",
        "(1 / b, y * (1 / b))",
        GENERATED,
    ),
    "a lost cross term": ("expr/separate.py", "else 2 * product", "else product", GENERATED),
    "a slice without its Jacobian": (
        "kernels/sites.py",
        "log_conditional(a, v, k, x) + log_jacobian",
        "log_conditional(a, v, k, x)",
        KERNEL("slice"),
    ),
    "a gamma shape off by one": (
        "kernels/conjugate.py",
        "(table[k] + 1.0) / power",
        "table[k] / power",
        KERNEL("gamma"),
    ),
    "a Wishart degree too few": (
        "kernels/conjugate.py",
        "+ n + 1.0",
        "+ n",
        KERNEL("Wishart and Gaussian block"),
    ),
    "NUTS without a Jacobian": (
        "plan/transforms.py",
        "(side - down)[diagonal]",
        "(side - down - 1)[diagonal]",
        KERNEL("NUTS on a matrix"),
    ),
    "a composition that miscounts": (
        "plan/rules/composition.py",
        "-= len(mean.cells) / 2",
        "-= len(mean.cells)",
        RULE("composition"),
    ),
    "a wrong sign in the EIS weight": (
        "plan/importance.py",
        '-0.5 * op("log", self._terms',
        '0.5 * op("log", self._terms',
        RULE("eis"),
    ),
    "a wrong sign in the EIS regression": (
        "plan/importance.py",
        "e * (b - 0.5 * a * e)",
        "e * (b + 0.5 * a * e)",
        "test_joint.py::test_eis_is_exact_for_a_gaussian_series",
    ),
    "adaptation that never stops": (
        "plan/update.py",
        "self.counters if last else ()",
        "()",
        "test_joint.py::test_after_warmup_a_draw_depends_only_on_the_state_before",
    ),
}
QUICK = "a missing truncation constant"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == QUICK else pytest.mark.long) for name in FAULTS]
)
def test_a_planted_fault_is_caught(name, tmp_path):
    file, right, wrong, test = FAULTS[name]
    for folder in ("ppl", "grammar", "stdlib"):
        shutil.copytree(Path(__file__).parents[2] / folder, tmp_path / folder)
    path = tmp_path / "ppl" / file
    path.write_text(path.read_text().replace(right, wrong))
    command = [sys.executable, "-m", "pytest", "-xq", f"{Path(__file__).parent}/{test}"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == pytest.ExitCode.TESTS_FAILED, result.stdout
    assert "AssertionError" in result.stdout, result.stdout


@pytest.mark.parametrize("name", FAULTS)
def test_the_place_of_each_fault_is_still_in_the_code(name):
    file, right, *_ = FAULTS[name]
    assert files("ppl").joinpath(file).read_text().count(right) == 1, "plant the fault anew"
