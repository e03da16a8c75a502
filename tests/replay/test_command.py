import json
import re

import pytest
from click.testing import CliRunner

from guard import Guard, Policy
from guard.cli import main
from guard.replay import Report, read_runs
from guard.replay import replay as replay_one
from tests.replay.records import run_of
from tests.support.servers import dump

STALL = [[("read", {"path": name}, "same")] for name in "ab" * 7]
POLLING = [[("<b>status</b>", {}, "running")]] * 12 + [[]]
DENIED = [[("write", {"n": n}, "no", "policy_denied")] for n in range(5)]
HEALTHY = [[("read", {"n": 1}, "new")], []]


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [
        run_of(*STALL, id="stall", success=False),
        run_of(*POLLING, id="<script>\x1b", success=True),
        run_of(*DENIED, id="denied"),
        run_of(*HEALTHY, id="healthy", success=True),
    ]
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    (tmp_path / "stall.json").write_text(json.dumps(runs[0]))
    (tmp_path / "polls.toml").write_text('max_cost = 1\n[tools."*status*"]\npoll = true')
    (tmp_path / "plain.json").write_text('{"shadow": true}')

    def replay(*arguments, code=0):
        result = CliRunner().invoke(
            main, ["replay", *arguments], env={"TURNGUARD_URL": "unusable"}, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    return replay


def test_one_run_gets_a_timeline(replay):
    text = replay("stall.json").stdout
    assert re.search(r"^2 +read +progress *$", text, re.M)
    assert re.search(r"^6 +read +stale +repeated_evidence +no_progress", text, re.M)
    assert "Stopped as stuck/no_progress at turn 10, saving 4 turns and 400 tokens." in text


@pytest.mark.parametrize("count", [1, 2])
def test_a_stop_is_explained_and_its_preview_stays_text(replay, tmp_path, count):
    run = run_of(*[[("read", "<i>[red]:x:\x1b[2J", "same")]] * 12, success=True)
    (tmp_path / "runs.json").write_text(json.dumps([run] * count))
    (tmp_path / "preview.toml").write_text("preview = 40")
    text = replay("runs.json", "--policy", "preview.toml", "--html", "r.html").stdout
    page = (tmp_path / "r.html").read_text()
    assert "a streak of 8 in turns 2 to 9, ending in `read`, given '<i>[red]:x:\\x1b[2J'" in " ".join(
        text.split()
    )
    assert "ending in `read`, given &#x27;&lt;i&gt;[red]:x:\\x1b[2J&#x27;" in page
    assert not re.search("<i>|\x1b", page)


def test_lanes_answers_seconds_and_progress_are_played(replay, tmp_path):
    wait = {"calls": [{"tool": "wait", "result": "queued", "seconds": 30}]}
    roll = {"calls": [{"tool": "roll", "result": 6, "progress": True}]}
    thanks = {"calls": [], "lane": "sub", "finish": True, "text": "Thanks."}
    (tmp_path / "run.json").write_text(
        json.dumps({"turns": [wait] * 10 + [roll] * 10 + [thanks] * 20 + [wait]})
    )
    text = replay("run.json").stdout
    for row in (r"10 +wait +wait", r"20 +roll +progress", r"29 \(sub\) +\(text\) +stale +nothing_new"):
        assert re.search(f"^{row}", text, re.M), text
    assert "Stopped as stuck/nothing_new at turn 37, saving 4 turns" in text

    (tmp_path / "lanes.toml").write_text('on_lane_stuck = "stop_lane"')
    [report] = json.loads(replay("run.json", "--policy", "lanes.toml", "--json").stdout)["policies"]
    assert (report["stopped"], report["turns_saved"]) == (0, 3)


@pytest.mark.parametrize(
    "field", [{"lane": 1}, {"lane": ""}, {"text": 1}, {"finish": "yes"}, {"finish": True}]
)
def test_a_bad_field_of_a_turn_is_named(replay, tmp_path, field):
    (tmp_path / "run.json").write_text(json.dumps({"turns": [{"calls": [{"tool": "read"}], **field}]}))
    assert next(iter(field)) in replay("run.json", code=1).stderr


def test_a_timeline_judges_a_turn_by_its_lane_as_steering_left_it(replay, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(run_of(*STALL[:5], [], [], *HEALTHY, steered=5)))
    [report] = json.loads(replay("r.json", "--json").stdout)["policies"]
    effects = [step["effect"] for step in report["timelines"][0]["timeline"]]
    assert effects == ["progress"] * 2 + ["stale"] * 5 + ["progress", "answer"]


def test_progress_is_told_turn_by_turn(replay):
    told = []
    [run] = read_runs(["stall.json"])
    Report("", Policy()).add(Guard.from_url("memory://"), run, on_progress=lambda *at: told.append(at))
    assert told[:10] == [(turn, 14) for turn in range(10)]


def test_many_runs_are_summed_and_each_remedy_is_tried(replay):
    [report] = json.loads(replay("logs", "--json").stdout)["policies"]
    assert report["reasons"] == {"stuck/no_progress": 2, "stuck/repeated_root_cause": 1}
    assert (report["turns_saved"], report["tokens_saved"], report["failed_turns_saved"]) == (10, 1000, 4)
    assert [stop["id"] for stop in report["false_stops"]] == ["<script>\x1b"]
    assert {it["tool"]: (it["change"], it["changed"]) for it in report["culprits"]} == {
        "read": ('tools={"read": ToolRule(poll=True)}', 1),
        "<b>status</b>": ('tools={"<b>status</b>": ToolRule(poll=True)}', 1),
        "write": ('error_scopes={..., "policy_denied": "call"}', 1),
    }


def test_two_policies_side_by_side(replay):
    text = replay("logs", "--policy", "plain.json", "--policy", "polls.toml").stdout
    assert re.search(r"successful runs stopped +1 of 2 \(50.0%\) +0 of 2", text)
    assert re.search(r"by this policy alone +1 +0", text)
    assert "\x1b" not in text


def test_a_server_gives_the_same_and_is_left_empty(replay, server):
    assert replay("logs", "--url", server.url).stdout == replay("logs").stdout
    with server.client() as client:
        assert client.dbsize() == 0


def test_shared_budgets_are_left_out_and_their_counters_left_alone(replay, server, tmp_path):
    (tmp_path / "shared.toml").write_text('[[shared]]\nper = "tenant"\n[[shared]]\nmax_tokens = 1')
    policy = Policy.from_file("shared.toml")
    with Guard.from_url(server.url) as guard, server.client(decode_responses=True) as client:
        guard.start("real", policy, {"tenant": "acme"})
        before = dump(client)
        result = replay("logs", "--policy", "shared.toml", "--url", server.url)
        [recorded] = read_runs([tmp_path / "stall.json"])
        assert replay_one(guard, recorded, policy).turns == 10  # under the fleet's own prefix
        assert dump(client) == before
    assert result.stdout.split() == replay("logs").stdout.replace("default", "shared.toml").split()
    assert re.fullmatch("Shared budgets are left out.*: all/day, tenant/day.\n", result.stderr)


def test_the_page_draws_each_stop_and_keeps_text_as_text(replay, tmp_path):
    replay("logs", "--html", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.findall("<h3>(.*?)</h3>", page) == [r"&lt;script&gt;\x1b", "stall", "denied"]
    assert page.count('<span class="saved" title') == 10
    assert not re.search("<script|<b>|src=|href=", page)


def test_a_bad_record_fails_the_command_but_not_the_rest(replay, tmp_path):
    (tmp_path / "logs/broken.jsonl").write_text("\n{")
    result = replay("logs", code=1)
    assert result.stderr.startswith("logs/broken.jsonl:2: not JSON")
    assert "3 of 4" in result.stdout


@pytest.mark.parametrize(
    "arguments", [["nowhere"], ["logs", "--policy", "nowhere.toml"], ["logs", "--html", "nowhere/r.html"]]
)
def test_a_missing_path_is_named(replay, arguments):
    assert "nowhere" in replay(*arguments, code=2).stderr
