"""Other projects' loop detectors, at their defaults, fed with a recorded run.

Each returns the number of the turn at which it first fires, or `None`.
The packages are pinned in peers.txt.
"""

import asyncio
import json
from collections.abc import Callable
from typing import Any, cast

from agentguard import LoopDetected, LoopGuard
from openhands.sdk import event, llm, tool
from openhands.sdk.conversation.stuck_detector import StuckDetector
from pydantic_ai import RunContext, RunUsage, messages
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.test import TestModel
from pydantic_ai_harness.detect_loops import DetectLoops, LoopDetectedError

from guard import ToolResult
from guard.replay import RecordedRun, RecordedTurn


def loop_guard(run: RecordedRun) -> int | None:
    detector = LoopGuard()
    for number, turn in enumerate(run.turns, 1):
        try:
            for call in turn.results:
                detector.check(call.tool, cast(Any, call.arguments))
        except LoopDetected:
            return number
    return None


async def _detect_loops(run: RecordedRun) -> int | None:
    detector = DetectLoops[None](action="error")
    blank = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    for number, turn in enumerate(run.turns, 1):
        if number == 1 or turn.steered:  # in Pydantic AI, a user's message starts a new run
            context = blank.with_capability_state().attributed_to(detector)
        try:
            await _call_hooks(detector, context, turn)
        except LoopDetectedError:
            return number
    return None


async def _call_hooks(detector: DetectLoops[None], context: RunContext[None], turn: RecordedTurn) -> None:
    """Call the hooks as an agent does, from one model request to the start of the next."""
    calls = [(str(place), call) for place, call in enumerate(turn.results)]
    response = messages.ModelResponse(
        [messages.ToolCallPart(call.tool, cast(Any, call.arguments), id) for id, call in calls]
    )
    returns = [
        messages.ToolReturnPart(call.tool, call.result, id, outcome="failed" if call.code else "success")
        for id, call in calls
    ]
    request = ModelRequestContext(
        model=TestModel(),
        messages=[response, messages.ModelRequest(returns)],
        model_settings=None,
        model_request_parameters=ModelRequestParameters(),
    )

    async def respond(request: ModelRequestContext) -> messages.ModelResponse:
        return await detector.after_model_request(context, request_context=request, response=response)

    await detector.wrap_model_request(context, request_context=request, handler=respond)
    await detector.before_model_request(context, request)


def detect_loops(run: RecordedRun) -> int | None:
    return asyncio.run(_detect_loops(run))


class RecordedAction(tool.Action):
    arguments: str


class RecordedObservation(tool.Observation):
    pass


class _History(list[event.Event]):
    """The one method of a conversation's state that `StuckDetector` uses."""

    def active_branch(self, limit: int) -> list[event.Event]:
        return self[-limit:]


def _events(call: ToolResult) -> list[event.Event]:
    arguments, output = json.dumps(call.arguments, sort_keys=True), str(call.result)
    names: dict[str, Any] = {"tool_name": call.tool, "tool_call_id": "call"}
    action = event.ActionEvent(
        thought=[],
        action=RecordedAction(arguments=arguments),
        tool_call=llm.MessageToolCall(id="call", name=call.tool, arguments=arguments, origin="completion"),
        llm_response_id="response",
        **names,
    )
    if call.code:
        return [action, event.AgentErrorEvent(error=output or call.code, **names)]
    observation = RecordedObservation.from_text(output)
    return [action, event.ObservationEvent(observation=observation, action_id=action.id, **names)]


def stuck_detector(run: RecordedRun) -> int | None:
    history = _History()
    detector = StuckDetector(cast(Any, history))
    for number, turn in enumerate(run.turns, 1):
        if turn.steered:
            history.append(event.MessageEvent(source="user", llm_message=llm.Message(role="user")))
        if not turn.results:
            history.append(event.MessageEvent(source="agent", llm_message=llm.Message(role="assistant")))
        for call in turn.results:
            history.extend(_events(call))
        if detector.is_stuck():
            return number
    return None


PEERS: dict[str, Callable[[RecordedRun], int | None]] = {
    "DetectLoops": detect_loops,
    "LoopGuard": loop_guard,
    "StuckDetector": stuck_detector,
}
