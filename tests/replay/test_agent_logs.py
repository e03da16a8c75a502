"""What is particular to Claude Code's logs, Codex's rollouts and ATIF."""

import json

import pytest

from guard import Guard
from guard.replay import replay
from tests.replay.records import claude_line, codex_line, found_in, lines, says, user


@pytest.fixture
def read(tmp_path):
    def read(*entries):
        [run] = found_in(tmp_path / "r.jsonl", lines(*entries))
        return run

    return read


def played(run):
    return replay(Guard.from_url("memory://"), run)


def at(second):
    return f"2026-01-01T10:00:{second:02}.000Z"


def use(reply, id, output_tokens=0, **more):
    block = {"type": "tool_use", "id": id, "name": "Bash", "input": {}}
    usage = {"input_tokens": 100, "output_tokens": output_tokens}
    return claude_line({**says([block]), "id": reply, "usage": usage}, **more)


def outcome(id, **more):
    return claude_line(user([{"type": "tool_result", "tool_use_id": id, "content": id}]), **more)


def test_a_reply_of_claude_code_counts_once_though_results_come_between_its_lines(read):
    run = read(
        use("m", "a", 1, uuid="1"), outcome("a"), use("m", "b", 50), outcome("b"), use("m", "a", uuid="1")
    )
    assert [(turn.tokens, [it.result for it in turn.results]) for turn in run.turns] == [(150, ["a", "b"])]


@pytest.mark.parametrize(
    ("timestamps", "seconds"),
    [
        ([at(1), at(5), at(35), at(37)], [30, 2]),
        ([at(1), at(5), at(4), "soon"], [None, None]),
        ([None] * 4, [None, None]),
    ],
)
def test_a_call_is_timed_from_the_message_before_its_result(read, timestamps, seconds):
    log = [use("m", "a"), use("m", "b"), outcome("a"), outcome("b")]
    run = read(*({**line, "timestamp": time} for line, time in zip(log, timestamps, strict=True)))
    assert [result.seconds for result in run.turns[0].results] == seconds


@pytest.mark.parametrize(
    ("line", "steers"),
    [
        (claude_line(user("Try the other one.")), True),
        (claude_line(user("The skill says:"), isMeta=True), False),
        (claude_line(user("So far:"), isCompactSummary=True), False),
        (claude_line(user("<task-notification>done</task-notification>")), False),
        (claude_line({**says("API Error: 529"), "model": "<synthetic>"}), False),
    ],
)
def test_claude_codes_own_words_are_no_turn_and_do_not_steer(read, line, steers):
    run = read(use("m", "a"), outcome("a"), line, use("n", "b"))
    assert [turn.steered for turn in run.turns] == [False, steers]


@pytest.mark.parametrize(
    "marks",
    [
        lambda agent: {"isSidechain": True, "agentId": agent},
        lambda agent: {"parent_tool_use_id": agent},
        lambda agent: {"isSidechain": True, "parentUuid": agent},
    ],
)
def test_sub_agents_in_claude_codes_log_are_lanes(read, marks):
    def task(agent):
        return claude_line(user("Look."), uuid=agent, **marks(agent))

    x, y = marks("x"), marks("y")
    work = [use("x1", "b", **x), use("y1", "c", **y), outcome("b", **x), outcome("c", **y)]
    run = read(use("m", "a"), task("x"), task("y"), *work, outcome("a"), claude_line(says("Done.")))
    assert [(turn.lane, turn.steered) for turn in run.turns] == [
        (lane, False) for lane in ("main", "agent-1", "agent-2", "main")
    ]
    assert read(task("x"), work[0]).turns[0].lane == "main"


def command(output):
    call = codex_line("response_item", type="function_call", call_id="c", name="exec_command", arguments="{}")
    return [call, codex_line("response_item", type="function_call_output", call_id="c", output=output)]


def count(total, last):
    usage = {"input_tokens": last - 10, "cached_input_tokens": 50, "output_tokens": 10, "total_tokens": last}
    info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": usage}
    return codex_line("event_msg", type="token_count", info=info)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "Chunk ID: 1f\nWall time: 0.5 seconds\nProcess exited with code 0\nOutput:\nOutput:\n",
            ("Output:\n", None, 0.5),
        ),
        (
            "Chunk ID: 2e\nWall time: 30.0 seconds\nProcess running with session ID 7\nOutput:\n",
            ("", None, 30),
        ),
        ("Exit code: -1\nWall time: 2 seconds\nOutput:\nkilled", ("killed", "tool_error", 2)),
        (
            json.dumps({"output": "no", "metadata": {"exit_code": 1, "duration_seconds": 3}}),
            ("no", "tool_error", 3),
        ),
        ("Input:\n1\nOutput:\n2", ("Input:\n1\nOutput:\n2", None, None)),
    ],
)
def test_a_commands_header_tells_its_failure_and_time_and_is_no_part_of_its_result(read, output, expected):
    [result] = read(*command(output)).turns[0].results
    assert (result.result, result.code, result.seconds) == expected


@pytest.mark.parametrize("place", [0, 1, 2], ids=["before the call", "before its output", "after both"])
def test_codex_counts_each_replys_tokens_once(read, place):
    log = [codex_line("turn_context", model="gpt-4o"), codex_line("event_msg", type="token_count", info=None)]
    for total, last in (100, 100), (300, 200):
        items = command("ok")
        log += [*items[:place], count(total, last), *items[place:], count(total, last)]
    assert [turn.tokens for turn in read(*log).turns] == [100, 200]
    last = read(*log, count(700, 400)).turns[-1].usage  # a compaction, say
    assert (last.tokens, last.cache_read_tokens, last.model) == (600, 100, "gpt-4o")


def test_a_count_without_its_total_is_refused(read):
    assert "no total_tokens" in read(*command("ok"), count(None, 100)).cause


def test_codexs_own_messages_do_not_hide_a_loop(read):
    notice = codex_line("response_item", **user("<environment_context>/app</environment_context>"))
    turns = [
        [*command(f"Chunk ID: {n:x}\nWall time: 0.{n} seconds\nOutput:\nsame"), notice] for n in range(12)
    ]
    assert str(played(read(*(line for turn in turns for line in turn))).verdict) == "stuck/no_progress"


def step(message, *results):
    return {"source": "agent", "message": message, "observation": {"results": list(results)}}


@pytest.mark.parametrize(("command", "is_stopped"), [("touch f{}", False), ("ls", True)])
def test_an_observation_without_calls_is_the_result_of_the_steps_message(read, command, is_stopped):
    run = read({"steps": [step(command.format(n), {"content": f"$ {command.format(n)}"}) for n in range(12)]})
    assert played(run).stopped == is_stopped


def test_embedded_sub_agents_are_lanes_at_any_depth(read):
    def trajectory(id, *steps, children=()):
        return {
            "trajectory_id": id,
            "steps": [*steps, step(f"{id} is done")],
            "subagent_trajectories": children,
        }

    def delegating(id):
        return step("Ask.", {"content": "told", "subagent_trajectory_ref": [{"trajectory_id": id}]})

    child = trajectory("child", delegating("grandchild"), children=[trajectory("grandchild")])
    run = read(trajectory("parent", delegating("child"), children=[trajectory("unnamed"), child]))
    assert [(turn.lane, turn.finish and turn.text) for turn in run.turns] == [
        ("agent-2", "grandchild is done"),
        ("agent-1", False),
        ("agent-1", "child is done"),
        ("main", False),
        ("agent-3", "unnamed is done"),
        ("main", "parent is done"),
    ]
    assert (str((result := played(run)).verdict.outcome), result.turns) == ("completed", 6)
