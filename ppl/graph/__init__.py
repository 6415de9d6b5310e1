"""Tree and data to a DAG of plates, with every check on the model."""

from ppl.graph.bind import bind
from ppl.graph.graph import Graph

__all__ = ["Graph", "bind"]
