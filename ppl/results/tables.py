"""Rows of text, the first of which holds the headings, as a table for a terminal or a page."""

from __future__ import annotations

from collections.abc import Sequence

Rows = Sequence[Sequence[str]]
_LONGEST_NAME = 40


def as_text(rows: Rows) -> str:
    rows = [[printable(name), *figures] for name, *figures in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]).rstrip()
        for name, *figures in rows
    )


def as_html(rows: Rows) -> str:
    from html import escape

    def line(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "\n".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def printable(name: str) -> str:
    """A name on one line, shortened in the middle if it is long."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 3]}...{name[-half:]}"
