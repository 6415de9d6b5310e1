"""Limits on a model's text. They bound the parser's time and the depth of every later pass."""

from ppl.errors import ModelError
from ppl.syntax.tree import Branch, Node

MOST_CHARACTERS = 1_000_000  # in a model and the files it includes, together
MOST_NESTING = 100  # brackets of any kind that are open at once
MOST_DEPTH = 1_000  # of an expression's tree; a sum of n terms is n deep
MOST_NODES = 100_000  # in a definition, with every `let` written out

TOO_DEEP = f"this expression is more than {MOST_DEPTH:,} operations deep"
TOO_DEEP_HINT = "use sum() or inprod() for a long sum, or split the expression into several nodes"


def check_depth(node: Node) -> Node:
    if isinstance(node, Branch) and node.depth > MOST_DEPTH:
        raise ModelError(TOO_DEEP, node.span, TOO_DEEP_HINT)
    return node


def check_expansion(node: Node, earlier: int) -> Node:
    """`earlier` counts the nodes in the clauses before this one."""
    if isinstance(node, Branch) and earlier + node.size > MOST_NODES:
        raise ModelError(
            f"with each let written out, this definition has more than {MOST_NODES:,} parts",
            node.span,
            "simplify the definition",
        )
    return check_depth(node)


def check_length(characters: int, name: str) -> None:
    if characters > MOST_CHARACTERS:
        raise ModelError(
            f"the model's text is longer than {MOST_CHARACTERS:,} characters",
            name,
            "write repeated statements as loops, and keep data in a data file",
        )
