"""Puts a model file and the files that it includes together as a program."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ppl.errors import ModelError, OptionError, Source, Span
from ppl.syntax.colon import expressions, winbugs_reading
from ppl.syntax.items import Block, Include, Item, read_file, read_monitors
from ppl.syntax.limits import MOST_CHARACTERS, check_length
from ppl.syntax.mistakes import WRAP_IN_MODEL
from ppl.syntax.tree import (
    Declaration,
    Distribution,
    Function,
    Index,
    Loop,
    Name,
    Program,
    Statement,
)
from ppl.syntax.walk import postorder


def parse(source: Source, folder: Path | None = None) -> tuple[Program, ...]:
    """The JAGS reading of a model, then the WinBUGS reading if that differs.

    `include` looks in `folder`, by default the current one.
    """
    items = read_file(source)
    blocks: dict[str, tuple[Statement, ...]] = {}
    for item in items:
        if isinstance(item, Block) and isinstance(head := item.head, Name):
            if head.name in blocks:
                raise ModelError(f"there are two {head.name} blocks", head.span, "merge them")
            blocks[head.name] = tuple(_statements(item, ()))
    if "model" not in blocks:
        raise ModelError("there is no model block", source.name, WRAP_IN_MODEL)
    definitions = tuple(_definitions(items, source, folder or Path()))
    _check_distinct(definitions)
    jags = Program(_declarations(items), blocks.get("data", ()), blocks["model"], definitions)
    _check_indexing(jags)
    winbugs = winbugs_reading(jags)
    return (jags, winbugs) if winbugs else (jags,)


def parse_monitor(text: str) -> list[Name | Index]:
    """The variables and slices in a list such as `beta[1:3],Y[2,5]`."""
    try:
        return read_monitors(Source("monitor", text))
    except ModelError:
        hint = "give names or slices with commas between them, as in alpha,beta[1:3],Y[2,5]"
        raise OptionError(f"cannot read {text[:200]!r} as nodes to monitor", hint=hint) from None


def _statements(block: Block, loops: tuple[Loop, ...]) -> Iterator[Statement]:
    if isinstance(block.head, Loop):
        loops = (*loops, block.head)
    for item in block.body:
        if isinstance(item, Block):
            yield from _statements(item, loops)
        else:
            yield replace(item, loops=loops)


def _declarations(items: list[Item]) -> tuple[Declaration, ...]:
    found: dict[str, Declaration] = {}
    for declaration in (d for item in items if isinstance(item, list) for d in item):
        if found.setdefault(declaration.name, declaration) is not declaration:
            message = f"{declaration.name} is declared twice"
            raise ModelError(message, declaration.span, "remove one")
    return tuple(found.values())


def _check_indexing(program: Program) -> None:
    for expression in expressions(program):
        for node in postorder(expression):
            if isinstance(node, Index) and not isinstance(node.base, Name):
                hint = "give the value a name first, and index that"
                if isinstance(node.base, Index):
                    hint = "write x[i, j], not x[i][j]"
                raise ModelError("only a variable can be indexed", node.span, hint)


def _definitions(
    items: list[Item], source: Source, folder: Path
) -> Iterator[Function | Distribution]:
    """A file's own definitions, then those it includes. No file is read twice."""
    seen = {folder.resolve() / Path(source.name).name}
    characters = len(source.text)
    pending = deque((item, folder) for item in items)
    while pending:
        item, folder = pending.popleft()
        if isinstance(item, Function | Distribution):
            yield item
        elif isinstance(item, Include):
            path = folder / item.path
            if not os.path.isfile(path):
                hint = "the path starts from the folder of the file that includes it"
                raise ModelError(f"there is no file {str(path)!r} to include", item.span, hint)
            if path.resolve() not in seen:
                seen.add(path.resolve())
                included = read_source(path, item.span)
                characters += len(included.text)
                check_length(characters, included.name)
                pending.extend((entry, path.parent) for entry in _included_items(included))


def read_source(path: Path, included_at: Span | None = None) -> Source:
    """A model's file, of which no more is read than shows that it is too long."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return Source(str(path), file.read(MOST_CHARACTERS + 1))
    except OSError as error:
        message = f"cannot read {path if included_at else 'the model'}: {error.strerror}"
        raise ModelError(message, included_at or str(path)) from None


def _included_items(source: Source) -> list[Item]:
    items = read_file(source)
    for item in items:
        if isinstance(item, Block | list):
            raise ModelError(
                "an included file can hold only distributions, functions and includes",
                (item.head if isinstance(item, Block) else item[0]).span,
                "keep var, data and model in the model's own file",
            )
    return items


def _check_distinct(definitions: tuple[Function | Distribution, ...]) -> None:
    first: dict[tuple[type, str, int], Function | Distribution] = {}
    for definition in definitions:
        for name in definition.spellings:
            key = type(definition), name, len(definition.parameters)
            if key in first:
                hint = f"the first definition is at {first[key].span}"
                raise ModelError(f"{name} is defined twice", definition.span, hint)
            first[key] = definition
