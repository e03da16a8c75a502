"""Wait between a live screen's readings, and listen for the key that ends it."""

import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
lazy import termios
lazy import tty


def sleep(seconds: float) -> bool:
    time.sleep(seconds)
    return True


@contextmanager
def until_q() -> Iterator[Callable[[float], bool]]:
    """Give a function that sleeps, and returns false if `q` is pressed. Keys are not echoed meanwhile."""
    if not sys.stdin.isatty() or sys.platform == "win32":
        yield sleep
        return
    keyboard = sys.stdin.fileno()

    def listen(seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while select.select([keyboard], [], [], max(0, deadline - time.monotonic()))[0]:
            keys = os.read(keyboard, 100)
            if not keys or b"q" in keys.lower():
                return False
        return True

    before = tty.setcbreak(keyboard, termios.TCSANOW)
    try:
        yield listen
    finally:
        termios.tcsetattr(keyboard, termios.TCSAFLUSH, before)
