"""One conversation in each format: parallel calls answered out of order, a failure, a person, an answer."""

import json

from guard import ToolResult
from guard.replay import read_runs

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


def bedrock():
    def call(id, name):
        return {"toolUse": {"toolUseId": id, "name": name, "input": {"path": id}}}

    def result(id, text, **more):
        return {"toolResult": {"toolUseId": id, "content": [{"text": text}], **more}}

    results = [result("b", "Error: é", status="error"), result("a", "text of a")]
    reading = [says([call("a", "read"), call("b", "read")]), user(results)]
    asking = [says([{"text": "Which?"}]), user([{"text": "c"}])]
    writing = [says([call("c", "write")]), user([result("c", "done")])]
    return [user([{"text": "Go."}]), *reading, *asking, *writing, says([{"text": "Done."}])]


def opentelemetry():
    def message(role, *parts):
        return {
            "role": role,
            "parts": [{"type": "text", "content": it} if isinstance(it, str) else it for it in parts],
        }

    def call(id, name):
        return {"type": "tool_call", "id": id, "name": name, "arguments": {"path": id}}

    def result(id, text):
        return {"type": "tool_call_response", "id": id, "response": text}

    return [
        message("user", "Go."),
        message("assistant", call("a", "read"), call("b", "read")),
        message("tool", result("b", "Error: é"), result("a", "text of a")),
        *(message("assistant", "Which?"), message("user", "c")),
        *(message("assistant", call("c", "write")), message("user", result("c", "done"))),
        message("assistant", "Done."),
    ]


def claude_line(message, **more):
    return {"type": message["role"], "sessionId": "s", "isSidechain": False, "message": message, **more}


def claude_code():
    """A line for each block, between lines of bookkeeping."""
    log = [{"type": "summary", "summary": "Files"}, {"type": "file-history-snapshot", "snapshot": {}}]
    for number, message in enumerate(anthropic()):
        is_split = message["role"] == "assistant" and isinstance(message["content"], list)
        for content in [[block] for block in message["content"]] if is_split else [message["content"]]:
            log.append(claude_line({**message, "id": f"msg_{number}", "content": content}))
        log.append({"type": "progress", "data": {"message": says("a hook runs")}})
    return log


def codex_line(kind, **payload):
    return {"type": kind, "payload": payload}


def codex():
    log = [codex_line("session_meta", id="s")]
    for item in responses():
        log += [
            codex_line("response_item", **item),
            codex_line("event_msg", type="agent_message", message="Hi"),
        ]
    return log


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


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def found_in(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return list(read_runs([path], ["Error:"]))


def shape(run):
    """Each turn's steering and results, whichever way its format writes arguments and wraps text."""

    def facts(result):
        arguments = json.loads(result.arguments) if isinstance(result.arguments, str) else result.arguments
        [content] = result.result.values() if isinstance(result.result, dict) else [result.result]
        return result.tool, arguments, content, result.code

    turns = run if isinstance(run, list) else [(turn.steered, turn.results) for turn in run.turns]
    return [(steered, list(map(facts, results))) for steered, results in turns]
