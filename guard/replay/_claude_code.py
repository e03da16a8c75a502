"""Read a Claude Code session log, which has a line for each content block."""

import re
from typing import Any

from guard.providers import read_message
from guard.providers.message import Message
from guard.replay._history import History
from guard.replay._recorded import an_object
from guard.replay._timing import Stopwatch

_NOTICE = re.compile(r"\s*<(system-reminder|task-notification|local-command-\w+)>")


class Session(History):
    has_unique_ids = True

    def __init__(self) -> None:
        super().__init__()
        self._stopwatch = Stopwatch()
        self._agents: dict[str, str | None] = {}  # by each line's uuid

    @staticmethod
    def is_line(entry: object) -> bool:
        return (
            isinstance(entry, dict)
            and entry.get("type") in ("user", "assistant")
            and isinstance(entry.get("message"), dict)
        )

    def read(self, entry: object) -> None:
        line = an_object(entry, "a line")
        if (uuid := line.get("uuid")) in self._agents:  # a resumed session repeats lines
            return
        agent = self._agent(line)
        if uuid:
            self._agents[uuid] = agent
        body = line.get("message")
        if not isinstance(body, dict):
            self.suspect(Message("other"), line)
        elif body.get("model") != "<synthetic>":  # Claude Code's own words, such as an API error
            message = read_message(body)
            is_notice = line.get("isMeta") or line.get("isCompactSummary") or _NOTICE.match(message.text)
            if message.role == "user" and is_notice:
                message = message._replace(role="tool")
            self.add(self._stopwatch.timed(message, line.get("timestamp"), agent), body, agent)

    def _agent(self, line: dict[str, Any]) -> str | None:
        """Name the sub-agent of a line. Where the log does not, its chain's first line stands for it."""
        if not line.get("isSidechain"):
            return line.get("parent_tool_use_id")
        return line.get("agentId") or self._agents.get(line.get("parentUuid", "")) or line.get("uuid")
