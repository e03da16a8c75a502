"""The guard's own reminder, where it went inside a result, is no part of what the tool gave."""

import json

import pytest

from guard import Conversation, Guard
from guard._models.reminders import HEADING
from guard.replay import read_runs
from tests.support.turns import read

IMAGE = {"type": "image_url", "image_url": {"url": "a.png"}}


def bedrock(id, content):
    said = {"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": "look", "input": {}}}]}
    result = {"role": "user", "content": [{"toolResult": {"toolUseId": id, "content": content}}]}
    return {"output": {"message": said}, "stopReason": "tool_use"}, [said, result]


def mistral(id, content):
    said = {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "look", "arguments": "{}"}}]}
    reply = {"model": "mistral-large-latest", "choices": [{"message": said, "finish_reason": "tool_calls"}]}
    reply["usage"] = {"prompt_tokens": 9, "completion_tokens": 1}
    return reply, [said, {"role": "tool", "tool_call_id": id, "content": content}]


def results_of(messages, folder):
    (file := folder / "run.json").write_text(json.dumps(messages))
    [run] = read_runs([file])
    return [result.result for turn in run.turns for result in turn.results]


@pytest.mark.parametrize(
    ("exchange", "content"),
    [
        (bedrock, [{"text": "open"}]),
        (bedrock, [{"text": "[1]\n[2]\n"}]),
        (bedrock, [{"json": {"state": "open"}}]),
        (bedrock, []),
        (mistral, "open\n"),
        (mistral, ""),
        (mistral, [{"type": "text", "text": "open"}]),
        (mistral, [IMAGE]),
    ],
)
def test_the_log_of_a_guarded_loop_has_the_same_result_throughout(exchange, content, tmp_path):
    messages = [{"role": "user", "content": "Go."}]
    with Guard.from_url("memory://") as guard:
        chat = Conversation(guard.start(tmp_path.name))
        for number in range(9):
            chat.before(messages)
            reply, added = exchange(f"call-{number}", content)
            chat.after(reply)
            messages += added
    first, *others = results_of(messages, tmp_path)
    assert (str(messages).count(HEADING), len(messages), others) == (3, 19, [first] * 8)


def test_a_result_that_only_quotes_a_reminder_stays_whole(tmp_path):
    log = f"one\n{HEADING}\n- Try something else.\ntwo"
    assert results_of(mistral("a", log)[1], tmp_path) == [log]


def test_a_result_with_a_screenshot_after_it_loses_its_reminder_too(tmp_path):
    reminder = Guard.from_url("memory://").start(tmp_path.name).begin().next([read()] * 3).reminder
    messages = [{"role": "user", "content": "Go."}]
    for number, content in enumerate(["open", f"open\n{reminder}"]):
        messages += [*mistral(f"call-{number}", content)[1], {"role": "user", "content": [IMAGE]}]
    first, second = results_of(messages, tmp_path)
    assert (first.content, second) == ("open", first)
