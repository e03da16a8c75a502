"""A guarded agent loop on the plain OpenAI SDK.

Set OPENAI_API_KEY, then: python examples/openai_sdk.py MODEL "Where is order A-1?"
"""

import json
import sys
from typing import Any

from openai import OpenAI

from guard import Conversation, Guard, Policy, Run, RunStopped

ORDERS = {"A-1": "shipped", "A-2": "being packed"}
TOOL: Any = {
    "type": "function",
    "function": {
        "name": "order_status",
        "description": "Look up an order.",
        "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
    },
}


def execute(call: Any) -> dict[str, str]:
    try:
        status = ORDERS[json.loads(call.function.arguments)["id"]]
    except ValueError, KeyError, TypeError:
        status = "Error: there is no such order."
    return {"role": "tool", "tool_call_id": call.id, "content": status}


def ask(client: OpenAI, model: str, run: Run, question: str) -> str | None:
    """Return the model's answer, or raise `RunStopped`."""
    chat = Conversation(run, error_prefixes="Error:")  # this API has no flag for a failed call
    messages: list[Any] = [{"role": "user", "content": question}]
    while True:
        chat.before(messages)
        reply = client.chat.completions.create(
            model=model, messages=messages, tools=[TOOL], tool_choice="none" if chat.turn.last else "auto"
        )
        message = reply.choices[0].message
        if chat.after(reply):
            return message.content
        messages += [message, *map(execute, message.tool_calls or ())]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # With a Redis URL, workers share the run. Each question then needs an id of its own.
    with Guard.from_url("memory://") as guard:
        try:
            print(ask(OpenAI(), sys.argv[1], guard.start("question-1", Policy(max_turns=20)), sys.argv[2]))
        except RunStopped as stop:
            sys.exit(f"Stopped: {stop.verdict}")
