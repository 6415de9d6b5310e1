"""Options that list names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ppl.errors import OptionError

if TYPE_CHECKING:
    from ppl.syntax.tree import Index, Name

Names = str | Iterable[str]  # each may hold several, with commas between them


def names_in(option: str, names: Names) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, joined(option, names).split(","))))


def monitors_in(monitor: Names | None) -> list[Name | Index] | None:
    from ppl.syntax import parse_monitor

    if monitor is None:
        return None
    return parse_monitor(text) if (text := joined("monitor", monitor)) else []


def joined(option: str, names: Names) -> str:
    try:
        return names if isinstance(names, str) else ",".join(names)
    except TypeError:
        raise OptionError(f"{option} must be a string or a list of strings") from None
