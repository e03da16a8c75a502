"""What the suite and each framework's harness agree on.

A harness module has `Agent(guard_url, model, policy=None, *, structured=False)`: an agent of its framework,
guarded in one line, whose model asks `model(seen)` for each `Reply`, and reports the name `MODEL`. Its tools:

    read(path)       `read` below          boom(path)              `boom` below
    deploy(path)     `deploy` below, once a person has approved it
    delegate(lane)   `delegate` below, with a sub-agent of the same model and guard hook

With `structured`, the final text is given as structured output. An `Agent` has these blocking methods:

    run(prompt, thread=None, stream=False) -> Result    a question, on an earlier `Result.thread` if given
    run_together(prompts) -> [Result]                   at the same time, on this one agent
    step(thread=None, prompt=None) -> Result            one model call and its tools, then a stop to resume
    approve(thread) -> Result                           go on after `deploy` has asked for approval
    resume(messages) -> Result                          go on from the `messages` of a stop

`Result.thread` is picklable, and is all that a new `Agent` in another process needs to go on.
"""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx

from guard.integrations import guarded

MODEL = "gpt-4o"
SLOW_SECONDS = 0.05


@dataclass
class Reply:
    """`calls` are (tool, arguments). `usage` is input tokens with the cached ones, output, and cached."""

    calls: tuple = ()
    text: str = "Done."
    usage: tuple | None = (100, 10, 60)


class Seen(NamedTuple):
    """One message that the model was sent: "user", "assistant", or "tool" for each result. No system text."""

    role: str
    text: str


class Result(NamedTuple):
    """`text` is `None` until there is a final answer."""

    text: str | None
    thread: Any


def read(path):
    time.sleep(SLOW_SECONDS * path.startswith("slow"))  # so that parallel calls end out of order
    return f"the text of {path}"


def deploy(path):
    return f"{path} is deployed"


def boom(path):
    raise OSError(f"{path} is broken") from (http_error(int(path)) if path.isdigit() else None)


def http_error(status):
    request = httpx.Request("GET", "http://127.0.0.1/")
    return httpx.HTTPStatusError("refused", request=request, response=httpx.Response(status, request=request))


def delegate(lane):
    """Invoke the sub-agent, with the prompt "sub", inside this block."""
    return guarded(lane=lane) if lane else nullcontext()


def only(guard):
    [run] = guard.runs()
    return run


def responses(seen):
    return sum(message.role == "assistant" for message in seen)


def call(tool, path):
    return tool, {"path": path}


def stall(seen):
    return Reply([call("read", "ab"[responses(seen) % 2])])


def playing(*replies):
    """A model that gives these replies in turn, and then answers."""
    return lambda seen: [*replies, Reply()][min(responses(seen), len(replies))]


def reading(*paths):
    return playing(*(Reply([call("read", path)]) for path in paths))
