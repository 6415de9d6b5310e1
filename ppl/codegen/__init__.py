"""Plates and effects to readable Numba source."""

from ppl.codegen.adjoints import Adjoints
from ppl.codegen.code import Code
from ppl.codegen.work import Counted, Run, work_of

__all__ = ["Adjoints", "Code", "Counted", "Run", "work_of"]
