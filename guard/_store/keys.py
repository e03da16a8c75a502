"""Name the keys under a prefix. docs/reference/keys.md explains what they hold."""

import re
from urllib.parse import quote, unquote

from guard.limits import ID_BYTES, checked_text, has_password

# In the order of lua/lib/runtime/keys.lua.
PARTS = ("state", "ledger", "turns", "events", "holds", "tasks", "due")

# Braces would break the hash tag, and control characters an operator's terminal.
_ESCAPED = re.compile(r"[%{}\x00-\x1f\x7f-\x9f]")


def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda match: quote(match[0]), text)


def _literal(text: str) -> str:
    """Return a SCAN pattern that matches this text alone."""
    return re.sub(r"[\\*?\[\]]", r"\\\g<0>", text)


class KeySpace:
    """The keys under one prefix."""

    def __init__(self, prefix: str) -> None:
        self.prefix = checked_text("prefix", prefix, ID_BYTES)
        if "{" in prefix or "}" in prefix:
            raise ValueError("prefix must not contain braces, as the run's id is the hash tag")
        if has_password(prefix):
            raise ValueError("prefix must not be a URL with a password, as every key would show it")

    @property
    def channel(self) -> str:
        """The channel on which the scripts publish warnings and verdicts."""
        return f"{self.prefix}:events"

    @property
    def index(self) -> bytes:
        return f"{self.prefix}:index".encode()

    @property
    def index_checked(self) -> bytes:
        return f"{self.prefix}:index:checked".encode()

    def sweeper(self, name: str) -> bytes:
        return f"{self.prefix}:sweeper:{_escaped(name)}".encode()

    def definition(self, budget: str) -> str:
        """Return the key that says what a shared budget's name means."""
        return self._shared("budget", budget)

    def account(self, budget: str, value: str | None) -> str:
        """Return what the keys of a budget's counters begin with, for one value of its label."""
        return self._shared("budget", budget, value or "")

    def record(self, run_id: str) -> bytes:
        """Return the key of what a run has posted to shared counters on a cluster."""
        return self._shared("posted", run_id).encode()

    @property
    def absent(self) -> bytes:
        """A key of the counters' slot that never exists.

        Scripts work out the keys of counters themselves, so Redis can't see that a reshard has put one on
        another shard. A call that also names this key is refused until the whole slot has moved.
        """
        return self._shared("absent").encode()

    def counters_pattern(self, budget: str | None) -> str:
        start = self._shared("budget") if budget is None else self.definition(budget)
        return _literal(start) + ":*[0-9]"

    def _shared(self, kind: str, *parts: str) -> str:
        """Return a key whose hash tag is the prefix, so that all the counters are in one slot."""
        escaped = (_escaped(part).replace(":", "%3A") for part in parts)
        return ":".join([self.prefix, kind, f"{{{self.prefix}}}", *escaped])

    def of(self, run_id: str) -> tuple[bytes, ...]:
        """Return a run's keys, in the order of `PARTS`."""
        tag = _escaped(run_id)
        return tuple(self._run_key(tag, part) for part in PARTS)

    def state(self, run_id: str) -> bytes:
        """Return the first of a run's keys, which is all that a listing reads."""
        return self._run_key(_escaped(run_id), "state")

    def _run_key(self, tag: str, part: str) -> bytes:
        return f"{self.prefix}:{{{tag}}}:{part}".encode()

    def pattern(self, part: str, beginning: str = "") -> str:
        """Return a SCAN pattern for one key of every run whose id has this beginning."""
        return _literal(f"{self.prefix}:{{{_escaped(beginning)}") + "*}:" + part

    @staticmethod
    def run_id(key: bytes) -> str:
        return unquote(key[key.index(b"{") + 1 : key.rindex(b"}")])
