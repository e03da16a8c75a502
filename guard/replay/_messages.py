"""Builds turns from OpenAI chat messages, OpenAI responses items and Anthropic messages."""

from typing import Any

from guard import ToolResult, Usage, is_reminder
from guard.replay._recorded import RecordedTurn, content, objects

Message = dict[str, Any]
_NO_EVIDENCE = (
    "reasoning",
    "compaction",
    "item_reference",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


def is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or "type" in value)


def turns_of(messages: list[Message]) -> list[RecordedTurn]:
    conversation = _Conversation()
    for number, message in enumerate(messages, 1):
        try:
            conversation.read(message)
        except KeyError as missing:
            raise ValueError(f"message {number} has no {missing}") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"message {number}: {error}") from None
    return conversation.turns


def _has_failed(item: Message) -> bool:
    return bool(item.get("error")) or item.get("status") == "failed"


class _Conversation:
    def __init__(self) -> None:
        self.turns: list[RecordedTurn] = []
        self._unanswered: dict[str, tuple[RecordedTurn, ToolResult]] = {}
        self._is_steered = False
        self._response: Message | None = None  # the model's latest item, until something else comes

    def read(self, message: Message) -> None:
        role, kind = str(message.get("role", "")).lower(), str(message.get("type", "")).lower()
        if role == "assistant":
            self._read_assistant(message)
        elif kind.endswith("_call"):
            self._read_call_item(message, kind)
        elif kind.endswith("_call_output") or kind == "tool_search_output":
            id = message[
                "id" if kind == "local_shell_call_output" and "call_id" not in message else "call_id"
            ]
            self._answer(id, message.get("output", message.get("tools")), _has_failed(message))
            self._response = None
        elif role in ("tool", "function"):
            self._answer(
                message["tool_call_id" if role == "tool" else "name"],
                message.get("content"),
                message.get("is_error"),
            )
            self._response = None
        elif role == "user":
            self._read_user(message)
            self._response = None
        elif role not in ("system", "developer") and kind not in _NO_EVIDENCE:
            raise ValueError(f"{role or kind!r} is not a known role or type")

    def _open_turn(self, message: Message, *, continues: bool) -> None:
        if not (self._response and continues):
            self.turns.append(RecordedTurn(steered=self._is_steered))
        self._response, self._is_steered = message, False

    def _read_assistant(self, message: Message) -> None:
        # One response can be logged in pieces that share its id, and can have text after its calls.
        before = self._response or {}
        self._open_turn(
            message,
            continues="role" not in before
            or before.get("phase") == "commentary"
            or (bool(message.get("id")) and before.get("id") == message["id"]),
        )
        if message.get("usage"):
            try:
                self.turns[-1].usage = Usage.of(message)
            except TypeError, ValueError:
                raise ValueError(
                    f"usage must hold whole token counts, not {message['usage']!r:.120}"
                ) from None
        for call in objects(message.get("tool_calls"), "tool_calls"):
            [function] = objects([call.get("custom") or call["function"]], "a call's function")
            self._call(call["id"], function["name"], function.get("arguments", function.get("input")))
        if legacy := message.get("function_call"):
            self._call(legacy["name"], legacy["name"], legacy["arguments"])
        self._read_blocks(message)

    def _read_call_item(self, item: Message, kind: str) -> None:
        self._open_turn(item, continues=True)
        id = item["call_id"] if "call_id" in item or "id" not in item else item["id"]
        unnamed = {name: value for name, value in item.items() if name not in ("id", "call_id", "status")}
        self._call(id, item.get("name", kind), item.get("arguments", item.get("input", unnamed)))
        if (
            "call_id" not in item and kind != "function_call"
        ):  # the provider ran it, and it holds its own outcome
            self._answer(id, item.get("output"), _has_failed(item))

    def _read_user(self, message: Message) -> None:
        # Text beside tool results is the harness's, not a person's.
        if not self._read_blocks(message) and not is_reminder(content(message.get("content"))):
            self._is_steered = bool(self.turns)

    def _read_blocks(self, message: Message) -> bool:
        """Reads the calls and results in a message's content, and returns whether it had any result."""
        blocks, has_results = message.get("content"), False
        for block in objects(blocks, "content") if isinstance(blocks, list) else ():
            kind = str(block.get("type", "")).lower()
            if kind in ("tool-call", "tool_call") or not (kind or "text" in block):
                # Another format's calls, taken for prose, would make any run look healthy.
                raise ValueError(f"a content block of an unknown format: {kind or list(block)!r:.60}")
            if kind.endswith("tool_use"):
                self._call(block["id"], block["name"], block.get("input"))
            elif kind.endswith("tool_result"):
                self._answer(block["tool_use_id"], block.get("content"), block.get("is_error"))
                has_results = True
        return has_results

    def _call(self, id: str, tool: str, arguments: object) -> None:
        turn, call = self.turns[-1], ToolResult(tool, arguments, None)
        if id in self._unanswered and self._unanswered[id][0] is turn:
            raise ValueError(
                f"two calls of one response have the id {id!r}, so their results can't be paired"
            )
        turn.results.append(call)
        self._unanswered[id] = turn, call

    def _answer(self, id: str, result: object, is_error: object = False) -> None:
        if id not in self._unanswered:
            raise ValueError(f"the result for {id!r} answers no call")
        if not isinstance(is_error, bool | None):
            raise ValueError("is_error must be true or false")
        _, call = self._unanswered.pop(id)
        call.result, call.error = content(result), is_error
