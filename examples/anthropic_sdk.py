"""A guarded agent loop on the plain Anthropic SDK, which streams what the model writes.

Set ANTHROPIC_API_KEY, then: python examples/anthropic_sdk.py MODEL "Where is order A-1?"
"""

import sys
from typing import Any

from anthropic import Anthropic

from guard import Conversation, Guard, Policy, Run, RunStopped

ORDERS = {"A-1": "shipped", "A-2": "being packed"}
TOOL: Any = {
    "name": "order_status",
    "description": "Look up an order.",
    "input_schema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}


def execute(call: Any) -> dict[str, object]:
    status = ORDERS.get(str(call.input.get("id")))
    content = status or "There is no such order."
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": not status}


def ask(client: Anthropic, model: str, run: Run, question: str) -> None:
    """Print the model's answer, or raise `RunStopped`."""
    chat = Conversation(run)
    messages: list[Any] = [{"role": "user", "content": question}]
    while True:
        chat.before(messages, steer=False)  # no person writes the "Go on." below
        choice: Any = {"type": "none" if chat.turn.last else "auto"}
        with client.messages.stream(
            model=model, max_tokens=4096, messages=messages, tools=[TOOL], tool_choice=choice
        ) as stream:
            for event in chat.stream(stream):  # in place of `chat.after`
                if event.type == "text":
                    print(event.text, end="", flush=True)
        if chat.is_answer:
            return
        results = [execute(block) for block in chat.reply.content if block.type == "tool_use"]
        messages.append({"role": "assistant", "content": chat.reply.content})
        messages.append({"role": "user", "content": results or "Go on."})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # With a Redis URL, workers share the run. Each question then needs an id of its own.
    with Guard.from_url("memory://") as guard:
        try:
            ask(Anthropic(), sys.argv[1], guard.start("question-1", Policy(max_turns=20)), sys.argv[2])
        except RunStopped as stop:
            sys.exit(f"Stopped: {stop.verdict}")
