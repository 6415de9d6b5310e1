"""The syntax tree. Expressions compare by structure: spans take no part in equality."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

from ppl.errors import Span


@dataclass(frozen=True)
class Number:
    value: float
    span: Span = field(compare=False, repr=False)
    #: A number that is part of a formula (in a definition) is compiled into the code and takes
    #: part in algebra. One written in a model is a run-time argument, and equals no other.
    position: int | None = None


@dataclass(frozen=True)
class Name:
    name: str
    span: Span = field(compare=False, repr=False)


class Branch:
    """A node with children. `let` shares nodes, so nothing here walks a subtree twice."""

    depth: int  # of the tree, in which a leaf counts 1
    size: int  # the number of nodes, were every shared one written out
    _label: object
    _slots: tuple[Node | None, ...]
    _hash: int

    def _summarise(self, label: object, slots: tuple[Node | None, ...]) -> None:
        depth = size = 1
        for slot in slots:
            depth = max(depth, getattr(slot, "depth", 1))
            size += getattr(slot, "size", 1)
        vars(self).update(
            depth=depth + 1, size=size, _label=label, _slots=slots, _hash=hash((label, slots))
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Without the hash, which differs from one process to the next."""
        return type(self), tuple(getattr(self, one.name) for one in fields(self))  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        pending: list[tuple[object, object]] = [(self, other)]
        seen = set()
        while pending:
            a, b = pending.pop()
            if a is b or (id(a), id(b)) in seen:
                continue
            if isinstance(a, Branch) and isinstance(b, Branch):
                if (a._hash, a._label, len(a._slots)) != (b._hash, b._label, len(b._slots)):
                    return False
                seen.add((id(a), id(b)))
                pending.extend(zip(a._slots, b._slots, strict=True))
            elif isinstance(a, Branch) or isinstance(b, Branch) or a != b:
                return False
        return True


@dataclass(frozen=True, eq=False)
class Index(Branch):
    """`base[i, , j]`. An empty index is None."""

    base: Node
    indices: tuple[Node | None, ...]
    span: Span = field(compare=False, repr=False)

    def __post_init__(self) -> None:
        self._summarise(None, (self.base, *self.indices))


@dataclass(frozen=True, eq=False)
class Call(Branch):
    """A function or operator.

    Operators keep their spelling (`+`, `%*%`, `:`, `&&`, `!`), except that `**` is `^` and
    unary minus is `neg`.
    """

    function: str
    args: tuple[Node, ...]
    span: Span = field(compare=False, repr=False)
    #: The offset of a call of a random function in a definition: each written call is one draw.
    site: int | None = None

    def __post_init__(self) -> None:
        self._summarise((self.function, self.site), self.args)


Node = Number | Name | Index | Call


@dataclass(frozen=True, eq=False)
class Loop:
    counter: str
    values: Node
    span: Span


@dataclass(frozen=True)
class Bounds:
    kind: str  # "T", "I" or "C"
    lower: Node | None
    upper: Node | None
    span: Span = field(compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Statement:
    """`target <- value` or `target ~ value`, with the loops around it, outermost first.

    A link on the left has become its inverse around `value`. Statements of one loop share its
    Loop object.
    """

    loops: tuple[Loop, ...]
    name: str
    target: Name | Index
    value: Node
    stochastic: bool
    bounds: Bounds | None
    span: Span

    @property
    def ends(self) -> tuple[Node, ...]:
        """The bounds that are not blank."""
        return tuple(filter(None, (self.bounds.lower, self.bounds.upper))) if self.bounds else ()


@dataclass(frozen=True)
class Declaration:
    """One entry of a `var` list."""

    name: str
    sizes: tuple[Node, ...]
    span: Span


@dataclass(frozen=True)
class Parameter:
    name: str
    rank: int  # 0 for `a`, 1 for `a[]`, 2 for `a[,]`


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    body: Node  # with every `let` substituted
    doc: str
    span: Span

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution's clauses, as expressions in its parameters and the value `x`."""

    name: str
    parameters: tuple[Parameter, ...]
    requires: tuple[Node, ...]  # one for each operand of a top-level `&&`
    support: str  # "real", "integer" or "definite"
    lower: Node  # of each cell
    upper: Node
    clauses: dict[str, Node]  # logpdf and whichever optional clauses it has, `let` substituted
    doc: str
    span: Span
    aliases: tuple[str, ...]

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.name, *self.aliases


@dataclass(frozen=True, eq=False)
class Program:
    """One reading of a model file."""

    declarations: tuple[Declaration, ...]
    data: tuple[Statement, ...]
    model: tuple[Statement, ...]
    definitions: tuple[Function | Distribution, ...]  # its own and those it includes
