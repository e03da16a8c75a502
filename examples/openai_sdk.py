"""A guarded agent loop on the plain OpenAI SDK.

Set OPENAI_API_KEY, then: python examples/openai_sdk.py MODEL "Where is order A-1?"
"""

import json
import sys

from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

from guard import Guard, Policy, Run, RunStopped, ToolResult, Usage

ORDERS = {"A-1": "shipped", "A-2": "being packed"}
TOOL: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {
        "name": "order_status",
        "description": "Look up an order.",
        "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
    },
}


def execute(tool: str, arguments: str) -> ToolResult:
    """A failure gets a code: the guard tells causes apart by their codes, not by their wording."""
    if tool != "order_status":
        return ToolResult(tool, arguments, "There is no such tool.", "unknown_tool")
    try:
        status = ORDERS.get(json.loads(arguments)["id"])
    except ValueError, KeyError, TypeError:
        return ToolResult(tool, arguments, "Give the order's id as text.", "invalid_arguments")
    if status is None:
        return ToolResult(tool, arguments, "There is no such order.", "not_found")
    return ToolResult(tool, arguments, status)


def ask(client: OpenAI, model: str, run: Run, question: str) -> str:
    """The model's answer. Raises `RunStopped` if the guard ends the run first."""
    messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": question}]
    turn = run.begin()
    while True:
        # Every call has its result by now. A message between the two is refused.
        if turn.reminder:
            messages.append({"role": "user", "content": turn.reminder})
        if turn.last:
            messages.append({"role": "user", "content": "No turns are left. Answer with what you have."})
        raw = client.chat.completions.with_raw_response.create(
            model=model, messages=messages, tools=[TOOL], tool_choice="none" if turn.last else "auto"
        )
        reply = raw.parse()
        # Before the tools: a crash in one can't lose the spending, and none runs over budget.
        turn.charge(Usage.of(reply), retries=raw.retries_taken)

        choice = reply.choices[0]
        if choice.finish_reason in ("length", "content_filter") or choice.message.refusal:
            run.fail("the reply was cut short or refused")
            raise RuntimeError(f"the reply was cut short or refused ({choice.finish_reason})")
        calls = [call for call in choice.message.tool_calls or () if call.type == "function"]
        if not calls:
            turn.finish()
            return choice.message.content or ""

        messages.append(choice.message.to_dict())  # type: ignore[arg-type]
        results = [execute(call.function.name, call.function.arguments) for call in calls]
        for call, result in zip(calls, results, strict=True):
            text = f"Error ({result.code}): {result.result}" if result.code else str(result.result)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        turn = turn.next(results)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # With a Redis URL, workers share the run. Each question then needs an id of its own.
    with Guard.from_url("memory://") as guard:
        try:
            print(ask(OpenAI(), sys.argv[1], guard.start("question-1", Policy(max_turns=20)), sys.argv[2]))
        except RunStopped as stop:
            sys.exit(f"Stopped: {stop.verdict}")
