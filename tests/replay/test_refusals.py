"""A file whose calls are not understood is refused once, and never passes for a chat."""

import json

import pytest

from tests.replay import records
from tests.replay.records import claude_line, found_in, lines, says, user


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ([{"role": "assistant", "parts": [{"type": "tool-read", "toolCallId": "a"}]}], "Vercel AI SDK"),
        ([says([{"type": "tool-call", "toolCallId": "a"}])], "Vercel AI SDK"),
        ([says("```bash\nls\n```"), user("<returncode>0</returncode>")], "in prose"),
        ([says("Action: search"), user("Observation: nothing")], "in prose"),
        ([says('<tool_call>{"name": "read"}</tool_call>'), user("text")], "in prose"),
        ({"messages": [says("ls"), user("a.txt")], "trajectory_format": "custom"}, "in prose"),
        ({"steps": [{"source": "agent", "message": "<function=ls></function>"}]}, "in prose"),
        ([{**says("Looking."), "actions": [{"name": "ls"}]}], "under 'actions'"),
        ([says("Looking."), {"type": "step", "tool": "ls"}], "under 'tool'"),
        ([claude_line(says("Looking.")), {"type": "run", "toolName": "ls"}], "under 'toolName'"),
        ([{**says("Looking."), "finish_reason": "tool_calls"}], "calls that it does not show"),
        ([says("Looking."), {"type": "function_invocation"}], "unknown format"),
        ([{"type": "item.completed", "item": {"type": "command_execution"}}], "no reply of a model"),
        ({"simulations": [{"messages": records.chat()}]}, "tau2"),
        ({"messages": [{"messages": records.chat()}]}, "this is a whole run"),
        ({"trace": {}, "observations": []}, "Langfuse"),
        ([{"type": "GENERATION", "traceId": "t", "parentObservationId": None, "input": "hi"}], "Langfuse"),
        ({"resourceSpans": []}, "spans"),
        ([{"name": "chat", "kind": "SpanKind.CLIENT", "attributes": {}}], "spans"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_the_cause_is_named_once(tmp_path, name, record, cause):
    text = json.dumps(record, indent=1) if name == "r.json" else lines(record, record)
    [bad] = found_in(tmp_path / name, text)
    assert cause in bad.cause


@pytest.mark.parametrize(
    "messages",
    [
        [
            {**user("How do I list files?"), "tools": ["ls"]},
            says("```bash\nls\n```"),
            user("Thanks."),
            says("Bye."),
        ],
        [says("Models write <tool_call> tags."), user("Observation: true."), *records.chat()],
    ],
)
def test_talk_of_calls_is_no_call(tmp_path, messages):
    [run] = found_in(tmp_path / "r.json", json.dumps(messages))
    assert run.turns[-1].finish


@pytest.mark.parametrize("run", [records.chat(), {"messages": records.chat()}])
@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_a_list_of_runs_is_read_under_either_name(tmp_path, name, run):
    first, second = found_in(tmp_path / name, json.dumps([run, run]))
    assert len(first.turns) == len(second.turns) > 1
