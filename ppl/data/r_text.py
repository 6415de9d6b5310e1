"""R dump and dput files, and WinBUGS lists and tables. They are parsed, never run."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput

from ppl.data.bugs_table import read_bugs_table
from ppl.data.cells import quote
from ppl.data.limits import MOST_NESTING, MOST_TOKENS, Budget, too_deep
from ppl.data.r_objects import with_attributes
from ppl.data.record import Entry, Record
from ppl.errors import DataError, Source, Span
from ppl.parsers import parser_of

Node = Any  # a Tree or a Token

_SPELLINGS = {"_real_": "", "_integer_": "", "NA": "nan", "TRUE": "1", "FALSE": "0", "L": ""}
_CONSTANTS = {"T": np.array(1.0), "F": np.array(0.0), "NA_character_": np.array(None), "NULL": None}
_CASTS = {"as.integer": np.trunc, "as.numeric": np.positive, "as.double": np.positive}
_EMPTY_VECTORS = {"integer", "numeric", "double", "logical", "character"}
_TEXT = re.compile(r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^']*'|NA""", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_WORD = re.compile(r"[-+]?[\w.]+|.", re.DOTALL)
_DUMP_HINT = "data files hold only constants; compute the value in R and save it with dump()"


@functools.cache
def _parser() -> Lark:
    return parser_of("data.lark", ["start"])


def read_r_text(source: Source) -> Record:
    """The file's variables, with each bare list(...) as a record that has no name."""
    reader = _Reader(source)
    record = Record()
    for node in _parse(source).children:
        match node:
            case Tree("table", [*columns, rows]):
                record += read_bugs_table(
                    list(map(reader.span, columns)), reader.span(rows), reader.budget
                )
            case _:
                record.append(reader.entry(node))
    return record


def _parse(source: Source) -> Tree:
    parser = _parser().parse_interactive(source.text)
    opened: list[Span] = []
    previous = None
    try:
        for count, token in enumerate(parser.iter_parse()):
            if token.type == "LPAR":
                opened.append(_span(source, token))
                if len(opened) > MOST_NESTING:
                    raise too_deep("this value", opened[-1])
            elif token.type == "RPAR" and opened:
                opened.pop()
            if count == MOST_TOKENS:
                message = f"the file has more than the limit of {MOST_TOKENS:,} names and marks"
                raise DataError(message, source.name, "drop the names of cells, or save as .rds")
            previous = token
    except UnexpectedInput as error:
        raise _unexpected(source, error.pos_in_stream or 0, previous, bool(opened)) from None
    if opened:
        raise DataError("this bracket is never closed", opened[-1], "is the file cut short?")
    try:
        return parser.feed_eof(previous)
    except UnexpectedInput:
        end = len(source.text.rstrip())
        raise DataError(
            "the file ends before a value is given", Span(source, end - 1, end)
        ) from None


def _span(source: Source, token: Node) -> Span:
    return Span(source, token.start_pos, token.end_pos)


def _unexpected(source: Source, start: int, previous: Token | None, inside: bool) -> DataError:
    word = _WORD.findall(source.text[start : start + 50])[0]
    after = previous.type if previous else ""
    if previous and word in "*/^$+-%{[":
        hint = _DUMP_HINT
    elif word.lstrip("+-").startswith("0x"):
        hint = 'write decimal numbers: call dump() without control = "exact", or use saveRDS()'
    elif inside and after == "COMMA" and word in ",)":
        hint = "remove the extra comma, or write NA for a missing value"
    elif inside and after in {"NUMBERS", "RANGE", "TEXTS", "RPAR"}:
        hint = "is a comma missing before it?"
    elif inside:
        hint = "values look like N = 3, y = c(1.5, NA, 0.2)"
    else:
        hint = "expected N <- 3, list(N = 3), a WinBUGS table or JSON; name other tables .csv"
    return DataError(f"unexpected {quote(word)}", Span(source, start, start + len(word)), hint)


def _unquote(text: str) -> str:
    def unescape(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t"}.get(code, code)

    return _ESCAPE.sub(unescape, text[1:-1]) if text[0] in "\"'`" else "".join(text.split())


class _Reader:
    """Turns the parse tree into arrays (of objects, for text), records and factors."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.budget = Budget()

    def span(self, node: Node) -> Span:
        """Where a node begins."""
        return _span(self.source, node.children[0] if isinstance(node, Tree) else node)

    def entry(self, node: Node, owner: str = "") -> Entry:
        """A value that may have a name. Messages speak of `owner`, the variable that holds it."""
        name, where = "", self.span(node)
        if isinstance(node, Tree) and node.data == "assignment":
            key, node = node.children
            name = _unquote(str(key))
        owner = owner or name or "the value"
        try:
            value = self._value(node, owner)
            if getattr(node, "type", "") in {"NUMBERS", "TEXTS"} and value.ndim:
                message = f"{owner} has several values with no c(...) around them"
                raise DataError(message, self.span(node), "the decimal mark is a point")
        except DataError as error:
            value = error.with_traceback(None)
        return Entry(name, value, where)

    def _value(self, node: Node, owner: str) -> Any:
        if isinstance(node, Tree):
            function, *arguments = node.children
            return self._call(function, arguments, owner)
        match node.type:
            case "NUMBERS":
                text = "".join(node.split())
                for word, spelling in _SPELLINGS.items():
                    text = text.replace(word, spelling) if word[0] in text else text
                return np.array(text.split(","), float).squeeze()
            case "TEXTS":
                texts = _TEXT.findall(node)
                return np.array(
                    [None if t == "NA" else _unquote(t) for t in texts], object
                ).squeeze()
            case "RANGE":
                first, last = map(float, "".join(node.split()).replace("L", "").split(":"))
                self.budget.spend(abs(last - first) + 1, owner, self.span(node))
                step = 1.0 if first <= last else -1.0
                return first + step * np.arange(int(abs(last - first)) + 1)
        if node not in _CONSTANTS:
            message = f"{owner} holds the name {quote(node)}, not a number"
            raise DataError(message, self.span(node), "write a number, or NA for a missing value")
        return _CONSTANTS[node]

    def _call(self, function: Node, arguments: list[Node], owner: str) -> Any:
        where = self.span(function)
        if function == "list":
            return Record(map(self.entry, arguments))
        if function == "c":
            return self._join(arguments, owner, where)
        if function == "structure":
            return self._structure(arguments, owner, where)
        if function in _EMPTY_VECTORS and arguments in ([], ["0"]):
            return np.empty(0)
        if function in _CASTS and len(arguments) == 1:
            value = self.entry(arguments[0], owner).value
            if isinstance(value, np.ndarray) and value.dtype != object:
                return np.asarray(_CASTS[function](value))
            return value
        raise DataError(f"{owner} needs R to compute {function}(...)", where, _DUMP_HINT)

    def _join(self, arguments: list[Node], owner: str, where: Span) -> np.ndarray:
        parts = [np.empty(0)]
        for node in arguments:
            named = isinstance(node, Tree) and node.data == "assignment"
            part = self._value(node.children[1] if named else node, owner)
            if isinstance(part, np.ndarray):
                parts.append(part.ravel(order="F"))
            elif isinstance(part, DataError):
                raise part
            elif part is not None:
                raise DataError(f"{owner} joins lists or factors with c(...)", where, _DUMP_HINT)
        return np.concatenate(parts)

    def _structure(self, arguments: list[Node], owner: str, where: Span) -> Any:
        entries = [self.entry(node, owner) for node in arguments]
        attributes = {entry.name: entry.value for entry in entries}
        contents = [entry for entry in entries if entry.name in {"", ".Data"}]
        if len(contents) != 1:
            hint = "write structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2))"
            raise DataError(f"the structure of {owner} needs one set of values", where, hint)
        # WinBUGS always writes .Data and fills by rows; R never does, and fills by columns.
        return with_attributes(
            owner, contents[0].value, attributes, where, "C" if contents[0].name else "F"
        )
