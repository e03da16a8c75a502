"""Read OpenAI's responses API."""

from collections import Counter
from collections.abc import Iterable, Sequence

from guard.providers import openai_chat
from guard.providers._fields import count, data, field, has, items, latest, rebuilt, text
from guard.providers.bill import Bill, Tokens, Units, modes, units
from guard.providers.message import (
    Call,
    Message,
    Reply,
    Result,
    blocks_of,
    check_not_a_call,
    error_if,
    flattened,
    named,
    stop_of,
)

_BILLED_CALLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "image_generations",
}
_FREE_ACTIONS = ("open_page", "find_in_page")
_NAMED_CALLS = ("function_call", "custom_tool_call")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code", "queries", "revised_prompt")
_OUTPUTS = ("output", "outputs", "result", "results", "tools", "error")


def is_reply(reply: object) -> bool:
    usage = field(reply, "usage")
    return (
        text(reply, "object") == "response"
        or has(usage, "input_tokens_details")
        or (
            has(usage, "input_tokens", "output_tokens")
            and (has(usage, "total_tokens") or has(reply, "output"))
            and not has(usage, "cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic's
        )
    )


def is_event(event: object) -> bool:
    return text(event, "type").startswith("response.")


def assemble(events: Sequence[object]) -> object:
    response = latest(events, "response")
    reply = {name: field(response, name) for name in ("model", "service_tier", "usage", "tool_usage")}
    done = [field(event, "item") for event in events if text(event, "type") == "response.output_item.done"]
    return {**reply, "output": items(response, "output") or done}


def bill(reply: object) -> Bill:
    usage = field(reply, "usage")
    prompt = field(usage, "input_tokens_details")
    tokens = Tokens.from_prompt(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(prompt, "cached_tokens"),
        count(prompt, "cache_write_tokens"),
        count(usage, "total_tokens"),
    )
    dearer = dict(tool_units(items(reply, "output")))
    if has(searches := field(reply, "tool_usage", "web_search"), "num_requests"):
        dearer["web_searches"] = count(searches, "num_requests")
    dearer["cache_write_12h_tokens"] = count(prompt, "cache_write_tokens_details", "ttl_12h_tokens")
    return Bill(
        tokens if has(usage, "input_tokens", "output_tokens") else None,
        text(reply, "model"),
        units=units(**dearer),
        modes=modes(service_tier=text(reply, "service_tier")),
        cost=openai_chat.stated_cost(usage),
    )


def tool_units(output: Iterable[object]) -> Units:
    """Count the calls of tools that the provider runs and bills, which `usage` does not show."""
    billed = [
        _BILLED_CALLS[kind]
        for item in output
        if (kind := text(item, "type")) in _BILLED_CALLS and text(item, "action", "type") not in _FREE_ACTIONS
    ]
    return tuple(Counter(billed).items()) if billed else ()


def is_message(item: object) -> bool:
    if text(item, "type").lower() in ("", "message"):
        blocks = items(item, "content")
        return has(item, "phase") or any(text(it, "type") in ("input_text", "output_text") for it in blocks)
    # Another format may wrap its messages in typed records.
    return not has(item, "message", "messages", "payload") and not (
        has(item, "role") and has(item, "content", "tool_calls")
    )


def read_message(item: object) -> Message:
    """Read an item. One of an unknown type that is neither a call nor a result says nothing."""
    kind = text(item, "type").lower()
    if kind in ("", "message"):
        return openai_chat.read_message(item)._replace(joins_next=text(item, "phase") == "commentary")
    if kind.endswith("_call") or kind == "program":
        return _call(item, kind)
    if kind.endswith("_output"):
        return _output(item, kind)
    if not kind.startswith("mcp_"):
        check_not_a_call(item)
    return Message("other")


def tool_and_arguments(call: object) -> tuple[str, object]:
    """Return a call's tool and arguments. A built-in tool is named by the type of its item."""
    name = text(call, "name") or text(call, "type")
    return ".".join(filter(None, [text(call, "namespace"), name])), _first(call, _ARGUMENTS)


def _call(item: object, kind: str) -> Message:
    if kind in _NAMED_CALLS:
        named(item)
    tool, arguments = tool_and_arguments(item)
    id, by_server = text(item, "call_id"), _is_by_server(item, kind)
    results = []
    if by_server and not id and not has(item, "execution"):  # it holds its own outcome
        id = text(item, "id")
        results.append(Result(id, _first(item, _OUTPUTS), error_code(item), tool))
    call = Call(id, tool, arguments, by_server)
    return Message("model", calls=[call], results=results, joins_last=True, joins_next=True)


def _output(item: object, kind: str) -> Message:
    id = text(item, "call_id") or (text(item, "id") if kind == "local_shell_call_output" else "")
    tool = text(item, "name") or ("tool_search_call" if kind == "tool_search_output" else "")
    result = Result(id, flattened(_first(item, _OUTPUTS)), error_code(item), tool)
    if text(item, "execution") == "server" or kind == "program_output":
        return Message("model", results=[result], joins_last=True, joins_next=True)
    return Message("tool", results=[result])


def _is_by_server(item: object, kind: str) -> bool:
    if kind == "program" or text(item, "execution") == "server":
        return True
    return not has(item, "call_id", "execution") and kind not in _NAMED_CALLS


def _first(item: object, names: Sequence[str]) -> object:
    return next((value for name in names if (value := field(item, name)) is not None), None)


def error_code(item: object) -> str | None:
    outcomes = (field(command, "outcome") for command in items(item, "output"))  # of a shell
    has_failed = any(field(it, "exit_code") or text(it, "type") == "timeout" for it in outcomes)
    return error_if(has_failed or bool(field(item, "error")) or text(item, "status") == "failed")


def read_reply(reply: object) -> Reply | None:
    if not isinstance(output := field(reply, "output"), list):
        return None
    stop = stop_of(text(reply, "incomplete_details", "reason") or text(reply, "status"))
    if stop in ("done", None):
        if any(text(item, "type") == "mcp_approval_request" for item in output):
            stop = "calls"
        elif any(text(block, "type") == "refusal" for item in output for block in items(item, "content")):
            stop = "filtered"
        elif output and text(output[-1], "phase") == "commentary":
            stop = "paused"
    return Reply(output, stop)


def whole_reply(events: Sequence[object]) -> object:
    """Take the last event's response, and add the items if the stream broke off or it leaves them out."""
    response = latest(events, "response")
    if items(response, "output"):
        return response
    done = [data(field(it, "item")) for it in events if text(it, "type") == "response.output_item.done"]
    reply = data(response) | {"output": done}
    if text(response, "status") in ("queued", "in_progress"):  # which is only how it began
        reply["status"] = None
    return rebuilt(response, reply)


user_message = openai_chat.user_message


def failed_results(calls: Sequence[Call], words: str, like: object = None) -> list[object]:
    """Fail the calls of functions and custom tools in `like`, as only their output can be plain text."""
    kinds = {text(item, "call_id"): text(item, "type") for item in blocks_of(like)}
    return [
        {"type": f"{kinds[call.id]}_output", "call_id": call.id, "output": words}
        for call in calls
        if kinds.get(call.id) in _NAMED_CALLS
    ]
