import gzip
import json
import tracemalloc

import pytest

from guard import Guard, Policy
from guard.replay import BadRecord, read_runs
from tests.replay import records
from tests.replay.records import found_in, lines, shape
from tests.support.turns import read

SAVED = {
    "run.json": lambda run: json.dumps(run, indent=2),
    "list.json": lambda run: json.dumps([run]),
    "run.jsonl": lines,
    "WINDOWS.JSONL": lambda run: "\ufeff\r\n" + lines(run).replace("\n", "\r\n\r\n"),
    "windows.json": lambda run: "\ufeff" + json.dumps(run, indent=2).replace("\n", "\r\n"),
    "old-mac.jsonl": lambda run: (lines(*run) if isinstance(run, list) else lines(run)).replace("\n", "\r"),
    "indented.jsonl": lambda run: "\n" + json.dumps(run, indent=2),
    "item-a-line.jsonl": lambda run: json.dumps(run).replace("}, {", "},\n{"),
    "lines.json": lambda run: lines(*run) if isinstance(run, list) else lines(run),
    "run.jsonl.gz": lambda run: gzip.compress(lines(run).encode()),
    "run.json.GZ": lambda run: gzip.compress(json.dumps(run).encode()),
    "wrapped.json": lambda run: json.dumps({"messages": run} if isinstance(run, list) else run),
    "message-a-line.jsonl": lambda run: lines(*run) if isinstance(run, list) else lines(run),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize(
    "record",
    ["chat", "responses", "anthropic", "bedrock", "opentelemetry", "claude_code", "codex", "atif", "plain"],
)
def test_every_format_however_it_is_saved(tmp_path, record, name):
    [run] = found_in(tmp_path / name, SAVED[name](getattr(records, record)()))
    assert shape(run) == shape(records.EXPECTED)


def test_a_reminder_in_the_history_is_not_steering(tmp_path):
    reminder = Guard.from_url("memory://").start("r").begin().next([read()] * 3).reminder
    [run] = found_in(
        tmp_path / "r.json", json.dumps([records.says("a"), records.user(reminder), records.says("b")])
    )
    assert [turn.steered for turn in run.turns] == [False, False]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"turns": [', "not JSON"),
        (b'{"id": "\xff"}', "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"42", "a run must be"),
        (b'{"turns": [{}]}', "has no 'calls'"),
        (b'{"turns": [{"calls": [], "tokens": -1}]}', "tokens must be from 0"),
        (b'{"turns": [{"calls": [], "tokens": 1.5}]}', "tokens must be a whole number"),
        (b'{"turns": [], "success": "no"}', "success must be"),
        (b'{"role": "user", "content": "a stray message"}', "a run must be"),
        (b'{"messages": null}', "are null"),
        (b'[{"role": "assistant", "content": [{"invoke": {}}]}]', "unknown format: ['invoke']"),
        (b'[{"role": "assistant", "content": [{"type": "tool-call"}]}]', "unknown format: 'tool-call'"),
        (b'[{"role": "assistant", "usage": {"prompt_tokens": "9"}}]', "usage must hold whole token counts"),
        (b'[{"role": "assistant", "model": "gpt-4o", "usage": {"prompt_tokens": 1e11}}]', "over the limit"),
        (b'{"messages": "hello"}', "list of objects"),
        (b'[{"role": "tool", "tool_call_id": "x"}]', "message 1: the result for 'x' answers no call"),
        (b'[{"role": "critic"}]', "'critic' is not a known role"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_go_on(tmp_path, line, cause):
    good = lines(records.plain()).encode()
    first, bad, last = found_in(tmp_path / "r.jsonl", good + b"\n" + line + b"\n" + good)
    assert (bad.file, bad.line, cause in bad.cause) == (str(tmp_path / "r.jsonl"), 3, True)
    assert shape(first) == shape(last)


@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_a_header_does_not_swallow_the_runs(tmp_path, name):
    values = [{"type": "metadata"}, records.plain(), records.chat()]
    bad, *runs = found_in(tmp_path / name, lines(*values) if name == "r.jsonl" else json.dumps(values))
    assert (bad.line, list(map(shape, runs))) == (1, [shape(records.EXPECTED)] * 2)


@pytest.mark.parametrize("place", [0, 3])
def test_a_run_with_an_unreadable_message_is_not_played(tmp_path, place):
    chat = records.chat()
    [bad] = found_in(tmp_path / "r.jsonl", lines(*chat[:place]) + '{"role":\n' + lines(*chat[place:]))
    assert bad.line == place + 1


def test_a_file_named_twice_counts_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.json").write_text(json.dumps(records.plain()))
    assert len(list(read_runs([tmp_path, "r.json"]))) == 1


def test_the_items_of_built_in_tools(tmp_path):
    comment = {"type": "message", "phase": "commentary", **records.says("Looking.")}
    items = [
        *(comment, {"type": "reasoning"}, comment),
        {"type": "apply_patch_call", "call_id": "a"},
        {"type": "apply_patch_call_output", "call_id": "a", "status": "failed", "output": "conflict"},
        {"type": "local_shell_call", "id": "item", "call_id": "b"},
        {"type": "local_shell_call_output", "id": "b", "output": "files"},
        {"type": "tool_search_call", "call_id": "c"},
        {"type": "tool_search_output", "call_id": "c", "tools": ["grep"]},
        *({"type": "mcp_approval_request"}, {"type": "mcp_approval_response"}),
        {"type": "web_search_call", "id": "d", "status": "failed"},
    ]
    [run] = found_in(tmp_path / "r.json", json.dumps(items))
    assert [[(it.result, it.code) for it in turn.results] for turn in run.turns] == [
        [("conflict", "tool_error")],
        [("files", None)],
        [(["grep"], None)],
        [(None, "tool_error")],
    ]


@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
@pytest.mark.parametrize(
    "result", [float("nan"), float("-inf"), 1.0, 2**70, "cut \ud83d", "byte \udc80"], ids=ascii
)
def test_whatever_python_writes_as_json_is_read_back_unchanged(tmp_path, name, result):
    record = {"turns": [{"calls": [{"tool": "read", "result": result}]}]}
    [run] = found_in(tmp_path / name, json.dumps([record] if name == "r.json" else record))
    assert repr(run.turns[0].results[0].result) == repr(result)


def test_a_syntax_error_far_into_a_list_has_its_line(tmp_path):
    text = "[\n" + ",\n".join([json.dumps(records.plain())] * 500) + ',\n{"turns":\n oops}]'
    *runs, bad = found_in(tmp_path / "r.json", text)
    assert (len(runs), runs[-1].id.rpartition(":")[2], bad.line) == (500, "501", 503)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("r.json", b""),
        ("r.json", b"[]"),
        ("r.json.gz", b"{}"),
        ("r.jsonl.gz", gzip.compress(b"{}")[:-9]),
        ("r.json", "[]".encode("utf-16")),
        ("r.jsonl", lines(*records.chat()).encode("utf-16")),
        ("r.jsonl", b"tool,result\n" * 5000),
        ("r.jsonl", json.dumps(records.chat(), indent=2)[:-50].encode()),
        ("r.json", b'[{"role": "assistant", "content": "\xff"}]'),
    ],
    ids=range(9),
)
def test_a_file_with_nothing_readable_is_a_bad_record(tmp_path, name, data):
    assert list(map(type, found_in(tmp_path / name, data))) == [BadRecord]


@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_memory_does_not_grow_with_the_number_of_runs(tmp_path, name):
    runs = [records.run_of([("read", {}, "x" * 10_000)])] * 1000
    (tmp_path / name).write_text(json.dumps(runs) if name == "r.json" else lines(*runs))
    tracemalloc.start()
    count = sum(1 for _ in read_runs([tmp_path]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 1_000_000) == (1000, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.toml", 'max_tokens = "none"\nmax_wall_time = "1h30m"\n[tools.sleep]\npoll = true'),
        (
            "P.TOML",
            '\ufeffmax_tokens = "None"\r\n\r\nmax_wall_time = 5400\r\ntools = {sleep = {poll = true}}\r\n',
        ),
        (
            "p.json",
            '\ufeff{"max_tokens": null, "max_wall_time": "PT90M", "tools": {"sleep": {"poll": true}}}',
        ),
    ],
)
def test_a_policy_file(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert Policy.from_file(tmp_path / name) == Policy(
        max_tokens=None, max_wall_time=5400, tools={"sleep": {"poll": True}}
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.toml", "max_turn = 5", "max_turn"),
        ("p.toml", "\nmax_turns =\n", "line 2"),
        ("p.json", "[]", "object"),
        ("p.toml", "", "sets nothing"),
        ("p.toml", "# max_turns = 5\n", "sets nothing"),
        ("p.json", "\n", "sets nothing"),
        ("p.json", "{}", "sets nothing"),
        ("p.yaml", "", ".toml or .json"),
    ],
)
def test_a_bad_policy_file_names_itself_and_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        Policy.from_file(tmp_path / name)


def test_recorded_usage_is_read_and_priced_as_a_reply_is(tmp_path):
    metrics = {"prompt_tokens": 1000, "completion_tokens": 100, "cached_tokens": 600}
    trajectory = {"agent": {"model_name": "gpt-4o"}, "steps": [{"source": "agent", "metrics": metrics}]}
    messages = [{"role": "assistant", "model": "gpt-4o", "usage": metrics}]
    runs = found_in(tmp_path / "runs.jsonl", lines(trajectory, messages))
    usages = [run.turns[0].usage for run in runs]
    assert [(usage.cache_read_tokens, usage.nanodollars()) for usage in usages] == [(600, 2_750_000)] * 2


def test_tokens_may_be_written_as_floats(tmp_path):
    usage = {"prompt_tokens": 1200.0}
    runs = [
        {"turns": [{"calls": [], "tokens": 1200.0}]},
        {"steps": [{"source": "agent", "metrics": usage}]},
        [{"role": "assistant", "usage": usage}],
    ]
    assert [run.turns[0].tokens for run in found_in(tmp_path / "r.jsonl", lines(*runs))] == [1200] * 3


def test_progress_is_told_while_one_long_run_is_read(tmp_path):
    (tmp_path / "r.jsonl").write_text(lines(*[records.says("x" * 10_000)] * 100))
    told = []
    next(read_runs([tmp_path], on_progress=lambda done, total: told.append(done / total)))
    assert (told == sorted(told), told[0] < 0.5, told[-1]) == (True, True, 1)


def test_a_bad_message_is_named_by_its_line(tmp_path):
    [bad] = found_in(tmp_path / "r.jsonl", lines(*records.chat()[:2], *records.chat()[3:]))
    assert (bad.line, bad.cause) == (3, "the result for 'b' answers no call")


def test_a_request_with_its_response_and_items_of_unknown_types(tmp_path):
    first, *middle, last = records.responses()
    items = [first, {"type": "not_yet_invented", "id": "x"}, *middle]
    [run] = found_in(tmp_path / "r.json", json.dumps({"model": "m", "input": items, "output": [last]}))
    assert shape(run) == shape(records.EXPECTED)


def test_a_server_tools_error_is_a_failure(tmp_path):
    blocks = [
        {"type": "server_tool_use", "id": "a", "name": "web_fetch", "input": {}},
        {"type": "web_fetch_tool_result", "tool_use_id": "a", "content": {"type": "web_fetch_tool_error"}},
    ]
    [run] = found_in(tmp_path / "r.json", json.dumps([records.says(blocks)]))
    assert [result.code for result in run.turns[0].results] == ["tool_error"]
