"""What the real providers refuse in a history."""

from itertools import pairwise


def fault(request):
    """Return why the request gets HTTP 400, or `None`."""
    parts = [PARTS[request.api](message) for message in request.messages]
    waiting, has_stored_calls = [], "previous_response_id" in request.body or "conversation" in request.body
    for kind, id in (part for message in parts for part in message):
        if kind == "call":
            waiting.append(id)
        elif kind == "result" and id in waiting:
            waiting.remove(id)
        elif kind == "result" and not has_stored_calls:
            return f"the result for {id} answers no call"
        elif kind == "prompt" and waiting:
            break
    if waiting:
        return "results must follow their calls"
    return RULES.get(request.api, lambda *_: None)(request, parts)


def _chat(message):
    if message["role"] == "assistant":
        return [("call", call["id"]) for call in message.get("tool_calls") or ()]
    return [("result", message["tool_call_id"]) if message["role"] == "tool" else ("prompt", None)]


def _responses(item):
    kinds = {"function_call": "call", "function_call_output": "result"}
    if item.get("type") in kinds:
        return [(kinds[item["type"]], item["call_id"])]
    return [("prompt", None)] * (item.get("role") == "user")


def _messages(message):
    blocks = message["content"] if isinstance(message["content"], list) else [{"type": "text"}]
    kinds = {"tool_use": "call", "tool_result": "result", "server_tool_use": "server call"}
    other = "prompt" if message["role"] == "user" else "prose"
    return [(kinds.get(it["type"], other), it.get("tool_use_id") or it.get("id")) for it in blocks]


def _gemini(content):
    return [_keyed(it, content, "functionCall", "functionResponse", "name") for it in content["parts"]]


def _bedrock(message):
    return [_keyed(it, message, "toolUse", "toolResult", "toolUseId") for it in message["content"]]


def _keyed(block, message, call, result, key):
    for kind, name in ("call", call), ("result", result):
        if name in block:
            return kind, block[name][key]
    return "prompt" if message["role"] == "user" else "prose", None


def _chat_rules(request, parts):
    roles = [message["role"] for message in request.messages]
    if "mistral" in request.body["model"] and ("tool", "user") in pairwise(roles):
        return "Unexpected role 'user' after role 'tool'"
    return None


def _messages_rules(request, parts):
    """Until the provider's own tool has its result, only the results of others may follow."""
    running = set()
    for kind, id in (part for message in parts for part in message):
        if kind == "prompt" and running:
            return "a server tool has no result, so only tool_result blocks may follow"
        running = running | {id} if kind == "server call" else running - {id}
    return None


def _bedrock_rules(request, parts):
    if any(a["role"] == b["role"] for a, b in pairwise(request.messages)):
        return "A conversation must alternate between user and assistant roles"
    if any({"result", "prompt"} <= {kind for kind, _ in message} for message in parts):  # for some models
        return "Conversation blocks and tool result blocks cannot be provided in the same turn"
    return None


PARTS = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
RULES = {"chat": _chat_rules, "messages": _messages_rules, "bedrock": _bedrock_rules}
