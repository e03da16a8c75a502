"""One conversation in each format: parallel calls answered out of order, a failure, a person, an answer."""

import json

from guard import ToolResult

EXPECTED = [
    (
        False,
        [ToolResult("read", {"path": "a"}, "text of a"), ToolResult("read", {"path": "b"}, "Error: é", True)],
    ),
    (False, []),
    (True, [ToolResult("write", {"path": "c"}, "done")]),
    (False, []),
]


def user(content):
    return {"role": "user", "content": content}


def says(text):
    return {"role": "assistant", "content": text}


def chat():
    def calls(*made):
        functions = [
            {"id": id, "function": {"name": name, "arguments": json.dumps({"path": id})}} for id, name in made
        ]
        return {**says(None), "tool_calls": functions}

    def result(id, text):
        return {"role": "tool", "tool_call_id": id, "content": text}

    opening = [{"role": "system", "content": "Be brief."}, user("Go.")]
    reading = [calls(("a", "read"), ("b", "read")), result("b", "Error: é"), result("a", "text of a")]
    return [
        *opening,
        *reading,
        says("Which?"),
        user("c"),
        calls(("c", "write")),
        result("c", "done"),
        says("Done."),
    ]


def responses():
    def call(id, name):
        return {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps({"path": id})}

    def result(id, text):
        return {"type": "function_call_output", "call_id": id, "output": text}

    def text(words):
        return {"type": "message", **says([{"type": "output_text", "text": words}])}

    reading = [
        text("Looking."),
        call("a", "read"),
        call("b", "read"),
        result("b", "Error: é"),
        result("a", "text of a"),
    ]
    writing = [call("c", "write"), result("c", "done")]
    return [user("Go."), {"type": "reasoning"}, *reading, text("Which?"), user("c"), *writing, text("Done.")]


def anthropic():
    def call(id, name):
        return {"type": "tool_use", "id": id, "name": name, "input": {"path": id}}

    def result(id, text, **more):
        return {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": text}], **more}

    results = [
        result("b", "Error: é", is_error=True),
        result("a", "text of a"),
        {"type": "text", "text": "note"},
    ]
    reading = [says([call("a", "read"), call("b", "read")]), user(results)]
    writing = [says([call("c", "write")]), user([result("c", "done")])]
    return [user("Go."), *reading, says("Which?"), user("c"), *writing, says("Done.")]


def atif():
    def step(made, results):
        calls = [{"tool_call_id": id, "function_name": name, "arguments": {"path": id}} for id, name in made]
        return {"source": "agent", "tool_calls": calls, "observation": {"results": results}}

    results = [
        {"source_call_id": "b", "content": "Error: é"},
        {"source_call_id": "a", "content": "text of a"},
    ]
    person, text = {"source": "user", "message": "Go."}, {"source": "agent", "message": "Done."}
    reading, writing = (
        step([("a", "read"), ("b", "read")], results),
        step([("c", "write")], [{"content": "done"}]),
    )
    return {"schema_version": "ATIF-v1.6", "steps": [person, reading, text, person, writing, text]}


def plain():
    return run_of(
        *([(r.tool, r.arguments, r.result, r.code) for r in results] for _, results in EXPECTED), steered=2
    )


def run_of(*turns, steered=None, **facts):
    names = ("tool", "arguments", "result", "error")
    return facts | {
        "turns": [
            {
                "steered": index == steered,
                "tokens": 100,
                "calls": [dict(zip(names, call, strict=False)) for call in calls],
            }
            for index, calls in enumerate(turns)
        ]
    }
