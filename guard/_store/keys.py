"""The names of a run's keys. docs/keys.md explains what they hold."""

import re
from urllib.parse import quote, unquote

from guard.limits import ID_BYTES, checked_text

FORMAT = "1"  # the version of what they hold
PARTS = ("state", "ledger", "turns", "events", "holds")  # scripts count on the first and the last

# Braces would break the hash tag, and control characters an operator's terminal.
_ESCAPED = re.compile(r"[%{}\x00-\x1f\x7f-\x9f]")


class KeySpace:
    """The keys under one prefix."""

    def __init__(self, prefix: str) -> None:
        self.prefix = checked_text("prefix", prefix, ID_BYTES)
        if "{" in prefix or "}" in prefix:
            raise ValueError("prefix must not contain braces, as the run's id is the hash tag")

    @property
    def channel(self) -> str:
        """Where lua/lib/events.lua publishes."""
        return f"{self.prefix}:events"

    def of(self, run_id: str) -> tuple[bytes, ...]:
        tag = _ESCAPED.sub(lambda match: quote(match[0]), run_id)
        return tuple(f"{self.prefix}:{{{tag}}}:{part}".encode() for part in PARTS)

    def pattern(self, part: str) -> str:
        """A SCAN pattern for one key of every run."""
        return re.sub(r"[\\*?\[\]]", r"\\\g<0>", self.prefix) + ":{*}:" + part

    @staticmethod
    def run_id(key: bytes) -> str:
        return unquote(key[key.index(b"{") + 1 : key.rindex(b"}")])
