"""Finds the messages in what a node or a tool returns, which LangGraph has yet to convert."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.types import Command


def messages_in(update: object) -> Iterator[object]:
    match update:
        case Command(update=inner):
            yield from messages_in(inner)
        case {"messages": list(messages)}:
            yield from messages
        case {"messages": message} | (BaseMessage() as message):
            yield message
        case list(updates):
            for each in updates:
                yield from messages_in(each)


def human_content(message: object) -> Any:
    """Return the content of a message in the user's role, or else `None`."""
    match message:
        case (
            HumanMessage(content=content)
            | {"role": "user" | "human", "content": content}
            | ("user" | "human", content)
            | str(content)
        ):
            return content
    return None


def new_human_messages(state: object, update: object) -> list[object]:
    """Return what a node has added in the user's role, as some return the old history too."""
    written = [message for message in messages_in(update) if human_content(message)]
    if not written or not (old := set(map(_identity, messages_in(state)))):
        return []  # a tool is not given the history, and a node's `TracePolicy` may hide it
    return [message for message in written if _identity(message) not in old]


def _identity(message: object) -> object:
    return getattr(message, "id", None) or id(message)
