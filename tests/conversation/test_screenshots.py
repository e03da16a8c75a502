"""An image that follows a tool's result is part of it, in each format's usual way."""

from base64 import b64encode
from itertools import count

import pytest
from google.genai import types
from langchain_core.messages import HumanMessage
from langchain_core.messages.content import create_image_block

from guard import Policy
from tests.conversation.loops import LOOPS, Anthropic, Bedrock, Chat, Gemini, LangChain, Responses
from tests.conversation.test_conversation import kinds, stopped
from tests.conversation.test_formats import order
from tests.support.provider import Reply


def show(loop, screen, caption):
    """Add a screenshot, as a message of its own or beside the results."""
    data = b64encode(screen).decode()
    url, kind = f"data:image/png;base64,{data}", type(loop)
    if kind is Chat:
        image = {"type": "image_url", "image_url": {"url": url}}
        loop.messages.append(loop.user([{"type": "text", "text": caption}, image]))
    elif kind is Responses:
        loop.messages.append(loop.user([{"type": "input_image", "image_url": url}]))
    elif kind is Anthropic:
        source = {"type": "base64", "media_type": "image/png", "data": data}
        loop.messages.append(loop.user([{"type": "image", "source": source}]))
    elif kind is LangChain:
        loop.messages.append(HumanMessage([create_image_block(base64=data, mime_type="image/png")]))
    elif kind is Gemini:
        loop.messages[-1].parts.append(types.Part.from_bytes(data=screen, mime_type="image/png"))
    elif kind is Bedrock:
        image = {"image": {"format": "png", "source": {"bytes": screen}}}
        loop.messages[-1]["content"][-1]["toolResult"]["content"].append(image)


@pytest.mark.parametrize("kind", LOOPS)
@pytest.mark.parametrize(
    ("changes", "verdict"), [(False, "stuck/no_progress"), (True, "budget_exhausted/turns")]
)
def test_a_screenshot_is_evidence_and_does_not_steer(start, provider, kind, changes, verdict):
    provider.play = lambda request: order(1)
    loop, steps = start(kind, policy=Policy(max_turns=14)), count()

    def step():
        loop.step()
        number = next(steps)
        show(loop, b"screen %d" % (number * changes), f"The screen after step {number}:")

    assert (stopped(step)[0], "steered" in kinds(loop)) == (verdict, False)


@pytest.mark.parametrize(
    "failure", ["Error: not there", {"isError": True, "content": []}], ids=["text", "MCP"]
)
def test_a_failure_is_still_one_beside_its_screenshot(start, provider, failure):
    provider.play = lambda request: order(1)
    loop, screens = start(policy=Policy(max_turns=30)), count()
    loop.tool = lambda arguments: failure

    def step():
        loop.step()
        show(loop, b"screen %d" % next(screens), "The screen:")

    assert stopped(step)[0].startswith("stuck/")


def test_an_image_that_follows_an_answer_steers(start, provider):
    provider.play = lambda request: Reply() if request.replies else order(1)
    loop = start(finish=False)
    loop.run()
    show(loop, b"photo", "I mean this one.")
    loop.before()
    assert "steered" in kinds(loop)
