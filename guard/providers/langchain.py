"""Read LangChain's messages, as objects or in any of their dumps, and the chunks of a reply."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

lazy from langchain_core.messages import HumanMessage, ToolMessage, message_chunk_to_message

from guard.providers import anthropic, gemini, openai_chat, openai_responses
from guard.providers._fields import count, field, has, items, text
from guard.providers.bill import Bill, Tokens, Units, audio_units, fuller, modes, shown_provider, units
from guard.providers.message import (
    TOOL_ERROR,
    Call,
    Message,
    Reply,
    Result,
    error_if,
    flattened,
    listed,
    media_of,
    named,
    prose,
    role_of,
    stop_of,
)

_REPEATED = re.compile(r"(.{4,200}?)\1+")
_SPEAKERS = {
    "ai": "assistant",
    "human": "user",
    "tool": "tool",
    "function": "tool",
    "system": "system",
    "remove": "system",
    "chat": "",  # it has a role of its own
}
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_REFUSALS = {
    "unknown_tool": re.compile(r"Error: \S+ is not a valid tool"),
    "invalid_arguments": re.compile(r"Error invoking tool '\S+' with kwargs"),
}
_STUB = "Tool result too large, the result of this tool call "
_OPENAI_TOOLS = ("file_search", "code_interpreter", "image_generation")


def is_reply(reply: object) -> bool:
    return has(reply, "response_metadata") or has(field(reply, "usage_metadata"), "input_tokens")


is_event = is_reply


def assemble(events: Sequence[object]) -> object:
    """Add up the chunks' figures, which unlike a provider's are not running totals."""
    usage: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    for event in events:
        _add(usage, field(event, "usage_metadata") or {})
        metadata |= {name: it for name, it in (field(event, "response_metadata") or {}).items() if it}
    content = [block for event in events for block in items(event, "content")]
    return {"usage_metadata": usage, "response_metadata": metadata, "content": content}


def bill(reply: object) -> Bill:
    usage, metadata = field(reply, "usage_metadata"), field(reply, "response_metadata")
    model = _once(text(metadata, "model_name") or text(metadata, "model") or text(metadata, "model_id"))
    if field(usage, "total_cost") == 0:  # how it marks a reply from its own cache
        return Bill(Tokens(), model, cost=0)
    own = _own_bill(usage)
    chosen = fuller(own, _providers_bill(metadata))
    tools = _tool_units(reply) + gemini.search_units([field(metadata, "grounding_metadata")], model)
    served = modes(
        service_tier=_once(text(metadata, "service_tier")) or text(metadata, "serviceTier", "type"),
        speed=text(metadata, "performanceConfig", "latency"),
    )
    return chosen._replace(
        model=model,
        provider=shown_provider(text(metadata, "model_provider")),
        units=tuple(dict(tools + chosen.units).items()),
        modes=tuple(dict(own.modes + served + chosen.modes).items()),
        cost=openai_chat.stated_cost(metadata) if chosen.cost is None else chosen.cost,
    )


def _own_bill(usage: object) -> Bill:
    """Read LangChain's usage, which names cached tokens by tier or by lifetime."""
    prompt = field(usage, "input_token_details")
    tier = next((tier for tier in ("priority", "flex") if has(prompt, tier)), "")
    for_an_hour = count(prompt, "ephemeral_1h_input_tokens")
    tokens = Tokens.from_prompt(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        sum(count(prompt, name) for name in prompt or () if name.endswith("cache_read")),
        sum(count(prompt, name) for name in prompt or () if name.endswith("cache_creation"))
        or count(prompt, "ephemeral_5m_input_tokens") + for_an_hour,
        count(usage, "total_tokens"),
    )
    audio = audio_units(tokens, count(prompt, "audio"), count(usage, "output_token_details", "audio"))
    return Bill(
        tokens, units=audio + units(cache_write_1h_tokens=for_an_hour), modes=modes(service_tier=tier)
    )


def _providers_bill(metadata: object) -> Bill:
    """Read the provider's own usage, which a reply keeps unless it was streamed."""
    raw = {"usage": field(metadata, "token_usage") or field(metadata, "usage")}
    for format in (openai_chat, openai_responses, anthropic) if raw["usage"] else ():
        if format.is_reply(raw):
            found: Bill = format.bill(raw)
            return found
    return Bill()


def _tool_units(reply: object) -> Units:
    """Count the provider's own tool calls, in its blocks or in LangChain's standard ones."""
    is_openai = text(reply, "response_metadata", "model_provider") == "openai"
    calls = []
    for block in (*items(reply, "content"), *items(reply, "additional_kwargs", "tool_outputs")):
        name = text(block, "name")
        if text(block, "type") not in ("server_tool_use", "server_tool_call", "server_tool_call_chunk"):
            calls.append(block)
        elif name == "web_search" or (is_openai and name in _OPENAI_TOOLS):
            calls.append({"type": f"{name}_call", "action": field(block, "args")})
    return openai_responses.tool_units(calls)


def _once(name: str) -> str:
    """Undo the merging of chunks, which joins a name to itself each time it is sent."""
    return found[1] if (found := _REPEATED.fullmatch(name)) else name


def _add(total: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, Mapping):
            _add(total.setdefault(name, {}), value)
        elif value is not None:
            total[name] = total.get(name, 0) + value


def is_message(message: object) -> bool:
    if has(message, "lc") or isinstance(message, tuple):
        return True
    kind = _kind(text(message, "type"))
    return kind in _SPEAKERS and (kind == "chat" or not has(message, "role") or is_reply(message))


def read_message(message: object) -> Message:
    kind, body = _unwrapped(message)
    if kind not in _SPEAKERS:
        raise ValueError(f"{kind!r:.60} is not a known type of LangChain message")
    role, content = role_of(_SPEAKERS[kind] or text(body, "role")), field(body, "content")
    if role == "tool":
        error = _error_code(prose(content)) if text(body, "status") == "error" else None
        result = Result(
            text(body, "tool_call_id"), flattened(result_content(content)), error, text(body, "name")
        )
        return Message(role, results=[result])
    if role != "model":
        return Message(role, prose(content), media=media_of(result_content(content)))
    metadata = field(body, "response_metadata")
    calls, results = _tool_work(body)
    stop = stop_of(_once(next(filter(None, (text(metadata, key) for key in _STOP_KEYS)), "")))
    has_usage = field(body, "usage_metadata") or field(metadata, "token_usage") or field(metadata, "usage")
    return Message(role, prose(content), calls, results, stop, billed=body if has_usage else None)


def _unwrapped(message: object) -> tuple[str, object]:
    """Return the kind and the fields of a message, from `dumpd`, `messages_to_dict` or as it is."""
    if isinstance(message, tuple):
        role, content = message
        return role if role in _SPEAKERS else "chat", {"role": role, "content": content}
    if has(message, "lc"):
        return _kind("".join(items(message, "id")[-1:])), field(message, "kwargs")
    body = message if has(message, "content") else field(message, "data") or message
    return _kind(text(message, "type")), body


def _kind(name: str) -> str:
    return name.removesuffix("Chunk").removesuffix("Message").lower()


def _tool_work(reply: object) -> tuple[list[Call], list[Result]]:
    """Return a reply's calls, and the results of those that the provider ran."""
    found = [each for block in items(reply, "content") for each in _read_block(block)]
    in_blocks = [each for each in found if isinstance(each, Call)]
    results = [each for each in found if isinstance(each, Result)]
    calls = [Call(text(it, "id"), named(it), field(it, "args")) for it in listed(reply, "tool_calls")]
    for unparsed in listed(reply, "invalid_tool_calls"):
        calls.append(Call(text(unparsed, "id"), text(unparsed, "name"), field(unparsed, "args")))
    # Elsewhere, calls are only repeated, unless the dump is older than `tool_calls`.
    calls = calls or [call for call in in_blocks if not call.by_server]
    calls = calls or openai_chat.calls_of(field(reply, "additional_kwargs"))
    return [call for call in in_blocks if call.by_server] + calls, results


def _read_block(block: object) -> Sequence[Call | Result]:
    """Read one of LangChain's standard blocks, or a provider's own."""
    match text(block, "type"):
        case "tool_call" | "server_tool_call" as kind:
            return [Call(text(block, "id"), named(block), field(block, "args"), kind != "tool_call")]
        case "server_tool_result":
            error = error_if(text(block, "status") == "error")
            return [Result(text(block, "tool_call_id"), field(block, "output"), error)]
        case "invalid_tool_call":
            return []
        case kind if kind.endswith(("_call", "_output")):
            item = openai_responses.read_message(block)
            return [*item.calls, *item.results]
    return [found] if (found := anthropic.read_block(block)) else []


def _error_code(words: str) -> str:
    """Tell LangChain's refusals from a tool's errors by their wording, which is all that differs."""
    return next((code for code, opening in _REFUSALS.items() if opening.match(words)), TOOL_ERROR)


def is_stub(content: object) -> bool:
    """Say whether deepagents has saved a tool's result in a file, and left a preview in its place."""
    first = content[0] if isinstance(content, list) and content else content
    return (first if isinstance(first, str) else text(first, "text")).startswith(_STUB)


def result_content(content: object) -> object:
    """Return a tool's result without the ids that LangChain and deepagents make up for each call."""
    if isinstance(content, list):
        return [result_content(block) if isinstance(block, str | dict) else block for block in content]
    if isinstance(content, dict):
        is_made_up = "type" in content and text(content, "id").startswith("lc_")
        block = {key: value for key, value in content.items() if not (key == "id" and is_made_up)}
        return block | {"text": result_content(block["text"])} if is_stub(block) else block
    if isinstance(content, str) and is_stub(content):
        return content.partition("\n")[2]  # the first line names the call, and a file that is named after it
    return content


def read_reply(reply: object) -> Reply | None:
    if not (is_message(reply) and (message := read_message(reply)).role == "model"):
        return None
    is_refusal = field(_unwrapped(reply)[1], "additional_kwargs", "refusal")
    return Reply([reply], "filtered" if is_refusal else message.stop)


def whole_reply(events: Sequence[Any]) -> object:
    first, *rest = events
    return message_chunk_to_message(first + rest if rest else first)


def user_message(words: str, like: object = None) -> object:
    """Make a message with an id, so that a graph keeps it once though a node appends and returns it."""
    id = str(uuid4())
    if isinstance(like, dict):
        return {"type": "human", "content": words, "id": id}
    return HumanMessage(words, id=id)


def failed_results(calls: Sequence[Call], words: str, like: object = None) -> list[object]:
    return [ToolMessage(words, tool_call_id=call.id, name=call.tool, status="error") for call in calls]


def add_to_result(message: object, words: str) -> None:
    openai_chat.add_to_result(_unwrapped(message)[1], words)
