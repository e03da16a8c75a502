"""Keeps leases alive while bodies run."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, Thread

from guard import GuardError, Turn

log = logging.getLogger("guard.celery")


class LeaseRenewer:
    """Renews the leases of a task's turns from one thread, so a short turn costs no thread and no call."""

    def __init__(self, lease: float) -> None:
        self._interval = lease / 4
        self._held: dict[Turn, Lock] = {}
        self._thread: Thread | None = None
        self._starting = Lock()

    @contextmanager
    def holding(self, turn: Turn) -> Iterator[None]:
        self._keep_running()
        renewing = self._held[turn] = Lock()
        try:
            yield
        finally:
            with renewing:  # a renewal that came after a release would take the lease back
                del self._held[turn]

    def _keep_running(self) -> None:
        with self._starting:
            if not (self._thread and self._thread.is_alive()):  # no thread survives a fork
                self._thread = Thread(target=self._renew_forever, name="turnguard-leases", daemon=True)
                self._thread.start()

    def _renew_forever(self) -> None:
        while True:
            time.sleep(self._interval)
            for turn, renewing in self._held.copy().items():
                with renewing:
                    if turn in self._held:
                        _renew(turn)


def _renew(turn: Turn) -> None:
    try:
        turn.renew()
    except GuardError as error:
        # The attempt hears of it at its own next call.
        log.info("the lease of %r was not renewed: %s", turn, error)
