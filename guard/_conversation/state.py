"""Hold what a conversation remembers between its calls."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from guard._client.run import BaseRun
from guard._client.turn import BaseTurn
from guard._conversation.reading import ModelReply, has_reply, tool_results
from guard._conversation.request import Request
from guard._conversation.tokens import Phase, Place, digested, read_place
from guard._errors import RunStopped
from guard._loop.admission import Admission
from guard._loop.steps import TurnSteps
from guard._loop.stops import keep_work
from guard._models.records import Verdict
from guard._models.results import ToolResult
from guard._models.usage import Usage
from guard._store.tokens import read_token
from guard.providers import CHAT_FORMATS, read_message
from guard.providers.message import Call, Message
from guard.providers.transcript import Exchange, last_exchange, tail

NO_TURN = "no turn is admitted yet: call `before` first"


class Stream(NamedTuple):
    events: list[object]
    retries: int


class BaseConversation[TurnT: BaseTurn]:
    _run_class: type[BaseRun[TurnT]]

    def __init__(
        self,
        run: BaseRun[TurnT] | TurnT,
        *,
        lane: str | None = None,
        reserve: Usage | None = None,
        model: str | None = None,
        finish: bool = True,
        resume: str | None = None,
        format: str | None = None,
        error_prefixes: str | Iterable[str] = (),
    ) -> None:
        if format not in (None, *CHAT_FORMATS):
            raise ValueError(f"format must be one of {', '.join(sorted(CHAT_FORMATS))}, not {format!r}")
        self._model, self._finishes, self._format = model, finish, format
        self._error_prefixes = (error_prefixes,) if isinstance(error_prefixes, str) else tuple(error_prefixes)

        self.reply: Any = None
        """The present turn's reply. For a stream it is assembled, in the SDK's own type."""
        self.is_answer = False
        """Whether that reply is an answer."""
        self.verdict: Verdict | None = None
        """The run's verdict, once a call has met it."""

        self._phase: Phase = "new"
        self._request = Request()
        self._prompt = ""
        """The text of the messages that the present turn replies to, other than results and reminders."""
        self._reminder: str | None = None
        self._is_reminder_owed = False
        self._stream: Stream | None = None
        """A stream that has not been charged yet."""
        # These describe the latest reply.
        self._read: ModelReply | None = None
        self._usage = Usage()
        self._replied_at: float | None = None
        self._was_streamed = False

        run_class, turn_class = self._run_class, self._run_class._turn_class
        self._is_adopted = isinstance(run, turn_class)
        if isinstance(run, turn_class):
            if lane or reserve or resume:
                raise ValueError("a turn is admitted already, so it takes no lane, reserve or resume")
            self._admission = Admission(run.run_id, run.lane, run)
            self._run = run_class(run._context.dispatcher, run.run_id, run._context.epoch)
        elif isinstance(run, run_class):
            self._run, self._admission = run, Admission(run.id, "main" if lane is None else lane)
        else:
            kinds = f"{run_class.__name__} or {turn_class.__name__}"
            raise TypeError(f"{type(self).__name__} takes a {kinds}, not {type(run).__name__}")
        handle = self._run
        self._steps = TurnSteps(lambda _: handle, reserve)
        if resume is not None:
            self._resume(read_place(resume), lane)

    @property
    def turn(self) -> TurnT:
        """The present turn."""
        turn: TurnT | None = self._admission.turn
        if not turn:
            raise RuntimeError(NO_TURN)
        return turn

    @property
    def token(self) -> str | None:
        """Short text with which `resume=` goes on in any process. It is `None` before the first turn."""
        if self._phase == "new":
            return None
        format, calls = (self._read.format, digested(self._read.open_calls)) if self._read else (None, [])
        tokens, model = self._usage.tokens, self._usage.model
        return str(Place(self.turn.token, self._phase, format, calls, self._replied_at, tokens, model))

    def _resume(self, place: Place, lane: str | None) -> None:
        token = read_token(place.turn)
        if token.run_id != self._run.id or lane not in (None, token.lane):
            raise ValueError(f"resume is a token of lane {token.lane!r} in run {token.run_id!r}")
        turn = self._run._turn_class._copy(self._run._dispatcher, token)
        self._admission = Admission(token.run_id, token.lane, turn, is_restored=True)
        self._phase, self._replied_at = place.phase, place.replied_at
        self._usage = Usage(place.context_tokens, model=place.model)
        self._request = Request(earlier_tokens=place.context_tokens)
        if place.format in CHAT_FORMATS:
            calls = [Call(*call) for call in place.calls]
            self._read = ModelReply(place.format, pieces=[Message("model", calls=calls)])

    def _tail(self, messages: Sequence[object], since: int = 0) -> list[Message]:
        return tail(messages, lambda message: read_message(message, self._format), since)

    def _exchange(self, news: list[Message]) -> Exchange:
        """Pair the new messages with their reply, or with the remembered one if they lack it."""
        return last_exchange([*self._read.pieces, *news] if self._read and not has_reply(news) else news)

    def _results(self, exchange: Exchange) -> list[ToolResult]:
        seconds = None if self._replied_at is None else time.time() - self._replied_at
        results = tool_results(exchange, self._error_prefixes, seconds)
        if not results and self._read and self._read.stop == "paused":  # the provider is at work
            return [ToolResult("pause_turn", exchange.text, None)]
        return results

    def _note_stop(self, stop: BaseException, history: list[object], answer: str | None = None) -> None:
        keep_work(stop, lambda: (history, answer))
        if isinstance(stop, RunStopped):
            self.verdict = stop.verdict
