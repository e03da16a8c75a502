"""What the billing suite and each framework's driver agree on.

A driver is a module `on_<framework>.py` in this folder. It has `APIS`, those of the provider's that its
framework speaks, and `Agent(guard_url, provider_url, api, *, stream, policy=None, sub_policy=None)`: an agent
guarded in one line, on the real SDK with its default settings, which asks for `MODELS[api]`. Its tools:

    read(path)       returns `read` below
    deploy(path)     the same, once a person has approved it
    delegate(task)   asks a guarded sub-agent with the same tools, whose guard hook has `sub_policy`
    consult(task)    asks an unguarded sub-agent that has only `read`, in the framework's usual way

With `stream`, every model call is streamed. An `Agent` has two blocking methods:

    run(prompt) -> Result       a question
    approve(thread) -> Result   go on after `deploy` has asked for approval

`Result.thread` is picklable, and is all that a new `Agent` in another process needs to go on.

A driver may have `GAPS`, the names of the suite's tests that no hook of its framework allows, each with the
APIs concerned. They must fail, and docs/reference/frameworks.md lists them.
"""

from typing import Any, NamedTuple

from tests.support.provider import Reply


class Result(NamedTuple):
    """`text` is `None` until there is a final answer."""

    text: str | None
    thread: Any = None


def read(path):
    return f"the text of {path}"


def reads(path, **more):
    return Reply([("read", {"path": path})], **more)


def asks(tool, *tasks):
    return Reply([(tool, {"task": task}) for task in tasks])


def playing(**parts):
    """A model that gives the replies listed under its prompt's first word in turn, and then answers."""

    def play(request):
        replies = [*parts.get(request.prompt.split()[0], ()), Reply()]
        return replies[min(request.replies, len(replies) - 1)]

    return play
