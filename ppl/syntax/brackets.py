"""Matches the brackets of a text that does not parse."""

from __future__ import annotations

import re

from ppl.errors import ModelError, Source, Span

CLOSER = {"(": ")", "[": "]", "{": "}"}
OPENER = {closer: opener for opener, closer in CLOSER.items()}
_BRACKET = re.compile(r"[][(){}]")


def open_at(code: str, position: int) -> list[int]:
    """The offsets of the brackets that are open at a place up to which all is well."""
    opened = []
    for bracket in _BRACKET.finditer(code, 0, position):
        if bracket[0] in CLOSER:
            opened.append(bracket.start())
        else:
            opened.pop()
    return opened


def unbalanced(source: Source, code: str, position: int) -> ModelError | None:
    """The bracket to blame, if one explains why the parser stopped at `position`."""
    opened = open_at(code, position)
    found = code[position : position + 1]
    if found in OPENER and all(code[offset] != OPENER[found] for offset in opened):
        hint = f"remove it, or add the {OPENER[found]} that it should close"
        if opened and code[opened[-1]] != "{":
            hint = f"the {code[opened[-1]]} before it needs a {CLOSER[code[opened[-1]]]}"
        return ModelError(
            f"this {found} closes nothing", Span(source, position, position + 1), hint
        )
    culprit = _unclosed(code, position, opened)
    if culprit is None:
        return None
    if code[culprit] == "{":
        culprit = next(iter(_outdented(code)), culprit)
    return ModelError(
        f"this {code[culprit]} is never closed",
        Span(source, culprit, culprit + 1),
        f"add the missing {CLOSER[code[culprit]]}",
    )


def _unclosed(code: str, position: int, opened: list[int]) -> int | None:
    """The innermost of the open brackets that the rest of the text fails to close."""
    if not opened or code[opened[-1]] == "{":
        return opened[-1] if opened and position == len(code) else None
    opened = [offset for offset in opened if code[offset] != "{"]
    for bracket in _BRACKET.finditer(code, position):
        if bracket[0] in CLOSER:
            opened.append(bracket.start())
        elif bracket[0] != CLOSER[code[opened[-1]]]:
            break
        elif opened.pop() < position and not opened:
            return None
    return opened[-1] if opened[-1] < position else None


def _outdented(code: str) -> list[int]:
    """Each { whose } begins a line that is indented less: that } was meant for an outer one."""
    found, opened, offset = [], [], 0
    for line in code.splitlines(keepends=True):
        margin = len(line) - len(line.lstrip())
        indent = len(line[:margin].expandtabs(4))
        for brace in re.finditer("[{}]", line):
            if brace[0] == "{":
                opened.append((offset + brace.start(), indent))
                continue
            start, wanted = opened.pop()
            if brace.start() == margin and indent < wanted:
                found.append(start)
        offset += len(line)
    return found
