"""Recognise records that are not read, so that each is refused by name and none passes for a quiet chat."""

import re

from guard.providers.message import Message

IN_PROSE = "its calls are written in prose, which is not read; convert it to ATIF or to a list of turns"
_NOT_A_RUN = "a run must be a list of messages, or an object with messages, contents, input, steps or turns"
_FORMATS = {
    "these are tau2 results": {"simulations"},
    "this is a Langfuse export": {"observations", "trace", "parentObservationId"},
    "these are OpenTelemetry spans": {
        "resourceSpans",
        "resource_spans",
        "spans",
        "spanId",
        "span_id",
        "attributes",
    },
}
_CALL_KEY = re.compile(
    r"(tool|function)_?(call|use|invocation|name)|^(action|call|tool|argument)s?$", re.IGNORECASE
)
_CALL_IN_PROSE = re.compile(
    r"<(tool_call|tool_use|function_calls|function=|invoke |execute_)|\[TOOL_CALLS]|^Action Input:",
    re.MULTILINE,
)
_RESULT_IN_PROSE = re.compile(
    r"\s*(<(returncode|tool_response|tool_result|function_results|observation)\b|Observation:"
    r"|EXECUTION RESULT|exitcode: |\[[^\]\n]{1,200}] Result:)",
    re.IGNORECASE,
)


def not_a_run(value: object) -> str:
    """Say why a value is no run."""
    name = other_format(value)
    return f"{name}, which replay does not read; {_NOT_A_RUN}" if name else _NOT_A_RUN


def other_format(value: object) -> str | None:
    if not isinstance(value, dict) or value.keys() & {"role", "content", "call_id"}:  # a message
        return None
    return next((name for name, marks in _FORMATS.items() if value.keys() & marks), None)


def sign_of_calls(message: Message, entry: object = None) -> str | None:
    """Say what suggests that a message has a call or a result, though none was read from it."""
    if message.role == "user":
        return IN_PROSE if _RESULT_IN_PROSE.match(message.text) else None
    if message.role == "model" and _CALL_IN_PROSE.search(message.text):
        return IN_PROSE
    for key, value in entry.items() if isinstance(entry, dict) else ():
        is_offer = key == "tools" and message.role != "model"
        if value and _CALL_KEY.search(key) and not is_offer:
            return f"it has calls in an unknown format, under {key!r:.60}"
    return "a reply stopped for calls that it does not show" if message.stop == "calls" else None
