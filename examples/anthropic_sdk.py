"""A guarded agent loop on the plain Anthropic SDK.

Set ANTHROPIC_API_KEY, then: python examples/anthropic_sdk.py MODEL "Where is order A-1?"
"""

import sys

from anthropic import Anthropic
from anthropic.types import MessageParam, TextBlockParam, ToolParam, ToolResultBlockParam

from guard import Guard, Policy, Run, RunStopped, ToolResult, Usage

ORDERS = {"A-1": "shipped", "A-2": "being packed"}
TOOL: ToolParam = {
    "name": "order_status",
    "description": "Look up an order.",
    "input_schema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}


def execute(tool: str, arguments: dict[str, object]) -> ToolResult:
    """A failure gets a code: the guard tells causes apart by their codes, not by their wording."""
    if tool != "order_status":
        return ToolResult(tool, arguments, "There is no such tool.", "unknown_tool")
    if not isinstance(id := arguments.get("id"), str):
        return ToolResult(tool, arguments, "Give the order's id as text.", "invalid_arguments")
    if id not in ORDERS:
        return ToolResult(tool, arguments, "There is no such order.", "not_found")
    return ToolResult(tool, arguments, ORDERS[id])


def ask(client: Anthropic, model: str, run: Run, question: str) -> str:
    """The model's answer. Raises `RunStopped` if the guard ends the run first."""
    messages: list[MessageParam] = []
    blocks: list[TextBlockParam | ToolResultBlockParam] = [{"type": "text", "text": question}]
    turn = run.begin()
    while True:
        # Text goes after the tool results, in the same message. Before them it is refused.
        if turn.reminder:
            blocks.append({"type": "text", "text": turn.reminder})
        if turn.last:
            blocks.append({"type": "text", "text": "No turns are left. Answer with what you have."})
        messages.append({"role": "user", "content": blocks})
        raw = client.messages.with_raw_response.create(
            model=model,
            max_tokens=4096,
            messages=messages,
            tools=[TOOL],
            tool_choice={"type": "none"} if turn.last else {"type": "auto"},
        )
        reply = raw.parse()
        # Before the tools: a crash in one can't lose the spending, and none runs over budget.
        turn.charge(Usage.of(reply), retries=raw.retries_taken)

        if reply.stop_reason not in ("end_turn", "tool_use"):
            run.fail("the reply was cut short or refused")
            raise RuntimeError(f"the reply was cut short or refused ({reply.stop_reason})")
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            turn.finish()
            return "".join(block.text for block in reply.content if block.type == "text")

        messages.append({"role": "assistant", "content": reply.content})
        results = [execute(call.name, call.input) for call in calls]
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": str(result.result),
                "is_error": bool(result.code),
            }
            for call, result in zip(calls, results, strict=True)
        ]
        turn = turn.next(results)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # With a Redis URL, workers share the run. Each question then needs an id of its own.
    with Guard.from_url("memory://") as guard:
        try:
            print(ask(Anthropic(), sys.argv[1], guard.start("question-1", Policy(max_turns=20)), sys.argv[2]))
        except RunStopped as stop:
            sys.exit(f"Stopped: {stop.verdict}")
