"""Build turns from a history of messages, in any format that `guard.providers` reads."""

from collections.abc import Hashable

from guard import ToolResult, Usage, is_reminder
from guard.providers import read_message
from guard.providers.message import Message, prose
from guard.providers.transcript import Exchange, Pair, Transcript, WithMedia
from guard.replay._recorded import RecordedTurn, mark_answers
from guard.replay._unread import not_a_run, other_format, sign_of_calls


class History:
    """Collect the replies of a run's agents, in order. The first agent's lane is `main`.

    `doubt` says what looked like a call and was not read as one. It refuses a run in which none was.
    """

    has_unique_ids = False

    def __init__(self) -> None:
        self.replies: list[tuple[str, Exchange]] = []
        self.doubt: str | None = None
        self._lanes: dict[Hashable, tuple[str, Transcript]] = {}
        self._has_calls = False

    def read(self, entry: object) -> None:
        if other_format(entry):
            raise ValueError(not_a_run(entry))
        self.add(read_message(entry), entry)

    def add(self, message: Message, entry: object, agent: Hashable = None) -> None:
        if agent not in self._lanes:
            name = f"agent-{len(self._lanes)}" if self._lanes else "main"
            self._lanes[agent] = name, Transcript(has_unique_ids=self.has_unique_ids)
        lane, transcript = self._lanes[agent]
        known = len(transcript.exchanges)
        transcript.add(message)
        self.replies += [(lane, exchange) for exchange in transcript.exchanges[known:]]
        self._has_calls |= bool(message.calls)
        self.suspect(message, entry)

    def suspect(self, message: Message, entry: object) -> None:
        if not (self._has_calls or self.doubt):
            self.doubt = sign_of_calls(message, entry)

    def turns(self) -> list[RecordedTurn]:
        if self.doubt and not self._has_calls:
            raise ValueError(self.doubt)
        if not self.replies:
            raise ValueError("it has no reply of a model, in any format that replay reads")
        turns = []
        is_steered: dict[str, bool] = {}
        for lane, exchange in self.replies:
            results = list(map(_tool_result, exchange.pairs))
            text = None if results else exchange.text
            turns.append(
                RecordedTurn(results, _usage(exchange), is_steered.get(lane, False), lane, text=text)
            )
            is_steered[lane] = any(not is_reminder(prompt.text) for prompt in exchange.prompts)
        return mark_answers(turns)


def _tool_result(pair: Pair) -> ToolResult:
    call, result = pair.call, pair.result
    if result is None:
        return ToolResult(call.tool, call.arguments, None)
    content = _without_reminder(result.content)
    return ToolResult(call.tool, call.arguments, content, result.error, seconds=result.seconds)


def _without_reminder(content: object) -> object:
    """Return what the tool gave. Some providers take the guard's reminder only at the end of a result."""
    if isinstance(content, WithMedia):
        return content._replace(content=_without_reminder(content.content))
    if isinstance(content, list):
        return content[:-1] if is_reminder(prose(content[-1:])) else content
    if not isinstance(content, str):
        return content
    start = content.rfind("\n[") + 1  # only a reminder's heading starts so
    ending = content[start:]
    is_added = is_reminder(ending) and ending.count("\n") == ending.count("\n- ")
    return content[:start].removesuffix("\n") if is_added else content


def _usage(exchange: Exchange) -> Usage:
    try:
        return Usage() if exchange.billed is None else Usage.of(exchange.billed)
    except (TypeError, ValueError) as error:
        raise ValueError(f"a reply's usage must hold whole token counts: {error}") from None
