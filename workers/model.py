"""Stand in for a model with a script: no LLM is called. To use a real one, rewrite `call_model`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from guard import Usage

type Message = dict[str, Any]
type Call = tuple[str, dict[str, Any]]
"""A tool's name and its arguments."""


class ProviderError(Exception):
    """A fault that is worth a retry, such as a rate limit."""


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


def call_model(messages: list[Message]) -> Reply:
    """Play the script. A real one sends `messages` to a provider, and takes `Usage.of(response)`."""
    time.sleep(0.1)
    step = sum(message["role"] == "assistant" for message in messages)
    verb, _, subject = messages[0]["content"].partition(" ")
    move = SCRIPTS[verb](subject, step) if verb in SCRIPTS else "This model is scripted, and has no answer."
    usage = Usage(input_tokens=400 + 150 * step, output_tokens=50)
    return Reply(text=move, usage=usage) if isinstance(move, str) else Reply(calls=[move], usage=usage)


def _explain(subject: str, step: int) -> Call | str:
    paths = ["README.md", "billing.py", "test_billing.py"]
    return ("read", {"path": paths[step]}) if step < len(paths) else f"I can now explain {subject}."


def _find(subject: str, step: int) -> Call:
    return "read", {"path": ["settings.py", "deploy.yml"][step % 2]}


def _publish(subject: str, step: int) -> Call:
    return "write", {"path": f"site/page-{step + 1}.html"}


def _audit(subject: str, step: int) -> Call:
    return "read", {"path": f"{subject}/part-{step + 1}.py"}


def _refund(subject: str, step: int) -> Call | str:
    calls = [("read", {"path": "orders.csv"}), ("refund", {"order": subject})]
    return calls[step] if step < len(calls) else f"I have dealt with {subject}."


# The first word of the prompt picks the script.
SCRIPTS: dict[str, Callable[[str, int], Call | str]] = {
    "Explain": _explain,
    "Find": _find,
    "Publish": _publish,
    "Audit": _audit,
    "Refund": _refund,
}
