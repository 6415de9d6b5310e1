"""Checks a `distribution` or `function`, and resolves the names in its body."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ppl.errors import ModelError, Span, did_you_mean
from ppl.syntax.limits import check_expansion
from ppl.syntax.tree import Call, Distribution, Function, Index, Name, Node, Number, Parameter
from ppl.syntax.walk import names, rewrite

CONSTANTS = {"Inf": math.inf, "Pi": math.pi, "NaN": math.nan}
RANDOM_PREFIXES = ("random_", "standard_")

#: The names that a clause may read besides the parameters.
CLAUSES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("logpdf", "logcdf", "logsf", "cdf"), ("x",)),
    "quantile": ("logp", "logq"),
    **dict.fromkeys(("alias", "requires", "support", "let", "draw", "centre", "spread"), ()),
    **dict.fromkeys(("like", "total", "improper", "fractional"), ()),
}
_FLAGS = ("improper", "fractional")
_IMPLICIT = ("x", "logp", "logq")
_SUPPORTS = "write support real(lower, upper), support integer(lower, upper) or support definite"


@dataclass(frozen=True)
class Clause:
    """`keyword value`, or `keyword name = value`."""

    keyword: Name
    value: Node
    name: Name | None


class _Scope:
    """The names that a definition's body can see, with the value of each `let`."""

    def __init__(self, header: Call, implicit: Sequence[str] = ()) -> None:
        self.owner = header.function
        self.size = 0  # of the clauses so far
        self.values: dict[str, Node | None] = dict.fromkeys(implicit)
        self.parameters = tuple(map(self._parameter, header.args))

    def _parameter(self, node: Node) -> Parameter:
        base, indices = (node.base, node.indices) if isinstance(node, Index) else (node, ())
        if not isinstance(base, Name) or any(indices):
            hint = "write a for a scalar, a[] for a vector and a[,] for a matrix"
            raise ModelError(f"{node.span.text} cannot be a parameter", node.span, hint)
        self._bind(base, None)
        return Parameter(base.name, len(indices))

    def _bind(self, name: Name, value: Node | None) -> None:
        if name.name in self.values or name.name in CONSTANTS:
            message = f"{name.name} already has a meaning in {self.owner}"
            raise ModelError(message, name.span, "choose another name")
        self.values[name.name] = value

    def let(self, clause: Clause) -> None:
        if clause.keyword.name != "let" or clause.name is None:
            hint = "name a value with let NAME = VALUE; other clauses take no ="
            raise ModelError(f"cannot read this clause of {self.owner}", clause.keyword.span, hint)
        self._bind(clause.name, self.resolve(clause.value))

    def resolve(self, node: Node) -> Node:
        return check_expansion(rewrite(node, self._resolve), self.size)

    def _resolve(self, node: Node) -> Node:
        match node:
            case Number(value):
                return Number(value, node.span)
            case Name(name) if name in CONSTANTS:
                return Number(CONSTANTS[name], node.span)
            case Name(name) if name in self.values:
                return self.values[name] or node
            case Name(name):
                hint = did_you_mean(name, [*self.values, *CONSTANTS])
                hint = hint or "a definition sees only its parameters and the lets above"
                raise ModelError(f"{name} is not defined in {self.owner}", node.span, hint)
            case Call(function) if function.startswith(RANDOM_PREFIXES):
                return replace(node, site=node.span.start)
        return node


def make_function(header: Call, lets: Sequence[Clause], body: Node, span: Span) -> Function:
    scope = _Scope(header)
    for clause in lets:
        scope.let(clause)
    return Function(header.function, scope.parameters, scope.resolve(body), _doc(span), span)


def make_distribution(header: Call, written: Sequence[Clause], span: Span) -> Distribution:
    name, scope = header.function, _Scope(header, _IMPLICIT)
    aliases: list[str] = []
    requires: list[Node] = []
    clauses: dict[str, Node] = {}
    for clause in written:
        keyword, where = clause.keyword.name, clause.keyword.span
        if keyword not in CLAUSES:
            hint = did_you_mean(keyword, CLAUSES) or f"the clauses are {', '.join(CLAUSES)}"
            raise ModelError(f"a distribution has no clause called {keyword}", where, hint)
        if keyword in clauses:
            raise ModelError(f"{name} has two {keyword} clauses", where, "remove one")
        if keyword == "let" or clause.name:
            scope.let(clause)
        elif keyword == "alias":
            if not isinstance(clause.value, Name):
                raise ModelError("an alias is one name", clause.value.span, "write alias NAME")
            aliases.append(clause.value.name)
        elif keyword == "requires":
            requires += _conjuncts(_formula(scope, keyword, clause.value))
        elif keyword == "support":
            clauses[keyword] = _formula(scope, keyword, _support(clause.value))
        elif keyword in _FLAGS and getattr(clause.value, "value", None) != 1:
            message = f"the {keyword} clause takes only 1"
            raise ModelError(message, clause.value.span, "to say no, leave the clause out")
        else:
            clauses[keyword] = _formula(scope, keyword, clause.value)
    for keyword, hint in ("support", _SUPPORTS), ("logpdf", "add logpdf and the log density of x"):
        if keyword not in clauses:
            raise ModelError(f"{name} has no {keyword} clause", header.span, hint)
    support = clauses.pop("support")
    assert isinstance(support, Call)
    if "like" not in clauses and ("total" in clauses or support.function == "definite"):
        hint = "add like and an expression with the shape of x"
        raise ModelError(f"{name} describes an array, but has no like clause", header.span, hint)
    lower, upper = support.args
    return Distribution(
        name,
        scope.parameters,
        tuple(requires),
        support.function,
        lower,
        upper,
        clauses,
        _doc(span),
        span,
        tuple(aliases),
    )


def _formula(scope: _Scope, keyword: str, written: Node) -> Node:
    node = scope.resolve(written)
    scope.size += getattr(node, "size", 1)
    for name in _IMPLICIT:
        if name in names(node) and name not in CLAUSES[keyword]:
            hint = f"{name} belongs in {', '.join(k for k in CLAUSES if name in CLAUSES[k])}"
            raise ModelError(f"the {keyword} clause cannot depend on {name}", written.span, hint)
    return node


def _support(node: Node) -> Call:
    match node:
        case Call("real" | "integer", (_, _)):
            return node
        case Name("definite", span):
            return Call("definite", (Number(-math.inf, span), Number(math.inf, span)), span)
    raise ModelError(f"{node.span.text} is not a support", node.span, _SUPPORTS)


def _conjuncts(node: Node) -> list[Node]:
    found, pending, seen = [], [node], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Call) and node.function == "&&":
            pending.extend(reversed(node.args))
        else:
            found.append(node)
    return found


def _doc(span: Span) -> str:
    """The comment lines directly above a definition that begins its line."""
    text = span.source.text
    stop = text.rfind("\n", 0, span.start) + 1
    if text[stop : span.start].strip():
        return ""
    lines = []
    while stop:
        start = text.rfind("\n", 0, stop - 1) + 1
        line = text[start:stop].strip()
        if not line.startswith("#"):
            break
        lines.append(line[1:].removeprefix(" "))
        stop = start
    return "\n".join(reversed(lines))
