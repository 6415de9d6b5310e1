"""Ctrl-C and SIGTERM, held back until the run is in a state that can be saved."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_USUAL: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


class Stopped(KeyboardInterrupt):
    """A signal has stopped the run, and its state is consistent."""


class Signals:
    def __init__(self) -> None:
        self.received: int | None = None
        self._holding = True

    @contextmanager
    def held(self) -> Iterator[None]:
        """A program's own handlers stay in force. A second Ctrl-C is not held back."""
        is_main = threading.current_thread() is threading.main_thread()
        taken = [n for n, usual in _USUAL.items() if is_main and signal.getsignal(n) == usual]
        try:
            for number in taken:
                signal.signal(number, self._receive)
            yield
        finally:
            for number in taken:
                signal.signal(number, _USUAL[number])

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For a block that changes no state, and so may be left at any point."""
        try:
            self._holding = False
            self.check()
            yield
        finally:
            self._holding = True

    def check(self, *_: object) -> None:
        if self.received is not None:
            raise Stopped

    def _receive(self, number: int, _: object) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
        if not self._holding:
            self._holding = True
            raise Stopped
