"""Samplers for a smooth log density, which know nothing of the model and tune themselves."""

from ppl.plan.hamiltonian.density import Density, Unconstrained
from ppl.plan.hamiltonian.mode import Mode, find_mode
from ppl.plan.hamiltonian.update import HamiltonianUpdate

__all__ = ["Density", "HamiltonianUpdate", "Mode", "Unconstrained", "find_mode"]
