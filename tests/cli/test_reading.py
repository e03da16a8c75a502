import json
import re
import signal
import time
from datetime import timedelta

import pytest

from guard import Guard, Policy, SharedBudget, Snapshot, Usage, admin
from guard.cli import main
from guard.cli._meter import Meter
from tests.support.servers import RedisServer, free_port, wait_until
from tests.support.turns import read

STYLES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


def rows(result):
    heading, *lines = (line.split("\t") for line in result.stdout.splitlines())
    return {line[0]: dict(zip(heading, line, strict=True)) for line in lines}


def test_list_tells_each_kind_of_run_apart(fleet, cli):
    listed = rows(cli("list"))
    assert {id: (row["STATUS"], row["REASON"]) for id, row in listed.items()} == {
        "migrate-billing": ("active", "-"),
        "triage-77": ("active", "-"),
        "ticket-4182": ("stuck", "no_progress"),
        "deploy-docs": ("stuck", "repeated_root_cause"),
        "crawl-site": ("budget_exhausted", "turns"),
        "summarise-q3": ("completed", "-"),
        "approve-refund": ("paused", "-"),
        "nightly-report": ("overdue", "-"),
    }
    burning = listed["migrate-billing"]
    assert (burning["TOKENS"], burning["BUDGET"], burning["WARNINGS"]) == (
        "3760000",
        "76% cost",
        "repeated_root_cause",
    )


def test_list_filters_sorts_and_limits(fleet, cli):
    assert list(rows(cli("list", "--label", "tenant=acme", "--status", "LIVE", "--sort", "id"))) == [
        "approve-refund",
        "migrate-billing",
    ]
    limited = cli("list", "--sort", "cost", "--limit", "2")
    assert (list(rows(limited)), "2 of 8 runs" in limited.stderr) == (["migrate-billing", "crawl-site"], True)
    assert len([Snapshot(**run) for run in cli.json("list", "--limit", "0")]) == 8
    assert cli.json("list", "--label", "tenant=a*") == cli.json("list", "--prefix", "g*") == []


def test_a_summary_agrees_with_its_snapshot(fleet):
    shadowed = fleet.start("shadowed", Policy(max_wall_time=0.001, shadow=True), {"é": "ü"})
    wait_until(lambda: shadowed.begin().end() or shadowed.snapshot().shadow_verdict, "a shadow verdict")
    members = vars(admin.Outline) | vars(admin.Summary)
    names = [name for name, member in members.items() if isinstance(member, property)]
    names = [name for name in names if name not in ("outcome", "reason")]  # which its verdict has
    names += ["id", *(budget.counter for budget in admin.BUDGETS if budget.counter)]
    clock = {"taken_at", "elapsed"}
    summaries = list(admin.summaries(fleet))
    assert len(summaries) == 9
    for summary in summaries:
        whole = summary.snapshot()
        assert [getattr(summary, name) for name in names] == [getattr(whole, name) for name in names]
        assert whole.model_dump(exclude=clock) == fleet.run(summary.id).snapshot().model_dump(exclude=clock)


@pytest.mark.parametrize("sort", ["recent", "tokens", "cost", "turns", "id"])
@pytest.mark.parametrize("only", [(), ("--label", "tenant=globex"), ("--status", "stuck")])
def test_a_limit_gives_the_first_rows_of_the_whole_list(fleet, cli, sort, only):
    def ids(limit):
        return [run["id"] for run in cli.json("list", *only, "--sort", sort, "--limit", limit)]

    assert ids("2") == ids("0")[:2] != []


def test_list_and_stop_read_no_more_than_they_need_of_runs_that_they_pass_over(fleet, server, cli):
    with server.client() as client:
        client.config_resetstat()
        cli("list", "--limit", "2")
        cli("stop", "--label", "tenant=acme", "--dry-run")
        assert client.info("commandstats")["cmdstat_hgetall"]["calls"] == 2


def test_a_listing_counts_time_and_cache_reads_as_the_scripts_do(fleet):
    policy = Policy(cache_read_weight=0.3, shared=[SharedBudget()])
    run = fleet.start("cached", policy, {"kind": "cached"})
    run.charge(Usage(input_tokens=100, cache_read_tokens=15))
    for change in (run.pause, run.resume, run.pause):
        time.sleep(0.01)
        change()
    [summary] = admin.summaries(fleet, {"kind": "cached"})
    assert summary.weighted_tokens == fleet.budget("all/day").status().weighted_tokens < summary.tokens
    assert summary.elapsed == run.stop().elapsed


def test_list_reads_many_pages_and_never_uses_keys(server, cli):
    with Guard.from_url(server.url) as guard, server.client() as client:
        for number in range(1200):
            guard.start(f"run-{number}")
        client.config_resetstat()
        assert len(rows(cli("list", "--limit", "0"))) == 1200
        assert "cmdstat_keys" not in client.info("commandstats")


def test_live_runs_come_from_the_index_once_a_scan_has_found_them_all_there(server, cli):
    def live():
        client.config_resetstat()
        ids = sorted(run["id"] for run in cli.json("list", "--status", "live"))
        return ids, "cmdstat_scan" in client.info("commandstats")

    with Guard.from_url(server.url) as guard, server.client() as client:
        guard.start("ended").stop()
        for number in range(1000):
            client.copy("guard:{ended}:state", f"guard:{{ended-{number}}}:state")
        guard.start("new")
        client.copy("guard:{new}:state", "guard:{old}:state")
        client.hset("guard:{old}:state", "format", 1)
        assert live() == live() == (["new", "old"], True)
        assert len(cli.json("top")) == 2
        guard.run("old").stop()
        assert live() == (["new"], True)
        guard.start("newer")
        assert live() == (["new", "newer"], False)


def test_a_strangers_hash_that_is_not_text_is_passed_over(fleet, server, cli):
    before = sorted(run["id"] for run in cli.json("list"))
    with server.client() as client:
        client.hset("guard:{stranger}:state", mapping={"labels": b"\xff", b"\xfe": 1})
        client.expire("guard:{stranger}:state", 600)
    assert sorted(run["id"] for run in cli.json("list")) == before
    assert sorted(run.id for run in fleet.runs()) == before


def test_top_draws_the_index_at_once_and_then_the_runs_that_it_lacks(fleet, server, terminal):
    with server.client() as client:
        client.copy("guard:{triage-77}:state", "guard:{unindexed}:state")
        client.hset("guard:{unindexed}:state", mapping={"format": 1, "epoch": "old"})
    first, second = terminal("top", "--count", "1").split("5 live runs", 1)
    assert ("4 live runs" in first, "unindexed" in first, "unindexed" in second) == (True, False, True)


def test_the_beginning_of_an_id_will_do_for_reading(fleet, cli):
    fleet.start("tri*al")
    assert cli.json("show", "triage")["id"] == "triage-77"
    assert cli.json("events", "tri*")["run_id"] == "tri*al"
    assert "2 runs begin with 'tri'" in cli("show", "tri", code=2).stderr
    assert "needs the whole id, such as 'triage-77'" in cli("stop", "triage", code=3).stderr


def test_top_shows_whose_run_it_is_and_q_ends_it(fleet, terminal):
    assert "tenant=acme" in terminal("top", typed="q", COLUMNS="80")


def test_show_explains_a_stop(fleet, cli):
    shown = cli("show", "ticket-4182").stdout
    for part in (
        r"Stopped after 10 turns and \w+, because its turns had stopped finding anything new",
        r"streak\s+of\s+8\s+in\s+turns\s+3\s+to\s+10,\s+ending\s+in\s+`read_file`",
        r"tokens +[░█]+ +2% +120,000 of 5,000,000",
        r"main +turn 10 +8 turns without progress, warned of no_progress",
        r"x5 +read_file +the same call and result",
        r"no_progress_stop=8",
        r"guard:\{ticket-4182\}:ledger +TTL (1d|23h)",
    ):
        assert re.search(part, shown), shown
    assert "*max_cost=25" in cli("show", "migrate-billing").stdout
    assert Snapshot(**cli.json("show", "ticket-4182")).verdict == fleet.run("ticket-4182").snapshot().verdict


def test_top_puts_the_fastest_spender_first(fleet, cli):
    first, *others = cli.json("top", "--by", "cost")
    assert (first["run"]["id"], first["tokens_per_minute"], first["cost_per_minute"]) == (
        "migrate-billing",
        3_760_000,
        19,
    )
    assert len(others) == 3


def test_the_rate_is_what_the_last_minute_cost(fleet):
    run, meter = fleet.run("triage-77").snapshot(), Meter()

    def rate(seconds, tokens):
        now = run.started_at + timedelta(seconds=seconds)
        [found] = meter.rates([run.model_copy(update={"taken_at": now, "last_seen": now, "tokens": tokens})])
        return round(found.tokens)

    assert [rate(600, 1000), rate(630, 6000), rate(660, 6000), rate(690, 6000)] == [100, 5050, 5000, 0]


def test_events_name_their_worker(fleet, cli):
    lines = [line.split("\t")[1:] for line in cli("events", "deploy-docs").stdout.splitlines()]
    why = "a streak of 3 in turns 1 to 3, ending in `write` failing with `policy_denied`"
    assert lines == [
        ["-", "started", "-", "worker-1"],
        ["main 2", "warning", "repeated_root_cause x2 (write policy_denied)", "worker-1"],
        ["main 3", "advice", "repeated_root_cause x2 (write policy_denied)", "worker-1"],
        ["main 3", "terminated", f"stuck/repeated_root_cause: {why}", "worker-1"],
    ]


def test_follow_ends_with_the_run(fleet, server, follow):
    process = follow("events", "triage-77", "--follow", "--json", "--url", server.url)
    assert json.loads(process.line())["kind"] == "started"
    fleet.run("triage-77").stop()
    assert (json.loads(process.line())["kind"], process.wait(30)) == ("terminated", 0)


def test_watch_hears_warnings_and_verdicts_through_a_restart(tmp_path, follow):
    with RedisServer(tmp_path) as server, Guard.from_url(server.url) as guard:
        process = follow("--url", server.url, "watch", "--label", "tenant=acme")
        assert "watching" in process.line()
        guard.start("other").stop()
        guard.start("mine", Policy(max_tokens=10), {"tenant": "acme"}).begin().charge(Usage(9))
        assert process.line().split("\t")[1:4] == ["mine", "warning", "tokens at 90%"]
        server.kill()
        assert "notices are missed" in process.line()
        server.start()
        assert "watching" in process.line()
        guard.start("again", labels={"tenant": "acme"}).stop("enough")
        assert process.line().split("\t")[1:4] == ["again", "terminated", "cancelled: enough"]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_watch_leaves_out_the_runs_of_other_databases(server, follow):
    process = follow("--url", f"{server.url}/1", "watch")
    assert "watching" in process.line()
    for database in (0, 1):
        with Guard.from_url(f"{server.url}/{database}") as guard:
            guard.start(f"in-{database}").stop()
    assert process.line().split("\t")[1] == "in-1"


@pytest.mark.parametrize("name", sorted(main.commands))
def test_each_command_has_an_example_and_json(cli, name):
    text = cli(name, "--help").stdout
    assert re.search(rf"Example:\n +turnguard {name}\b", text)
    assert "--json" in text


@pytest.mark.parametrize("command", ["show", "events", "stop", "pause", "resume", "steer"])
def test_a_missing_run_gets_one_line(cli, command):
    result = cli(command, "nobody", "--json", code=3)
    assert (result.stdout, result.stderr) == (
        "",
        "turnguard: run 'nobody' was never started, or has expired\n",
    )


@pytest.mark.parametrize("command", [["list"], ["top"], ["show", "r"], ["watch"]], ids=str)
def test_a_dead_server_gets_one_line_without_the_password(cli, command):
    result = cli(*command, url=f"redis://:hunter2@127.0.0.1:{free_port()}", code=4)
    assert (result.stdout, result.stderr.count("\n"), "hunter2" in result.stderr) == ("", 1, False)


def test_a_bad_url_or_password_has_its_own_code(server, cli):
    assert "url must start with" in cli("list", url="localhost", code=2).stderr
    assert "password" in cli("list", url=server.url.replace("//", "//me:wrong@"), code=5).stderr


@pytest.mark.parametrize(
    "command", [["list"], ["top", "--count", "1"], ["show"], ["events"], ["stop"]], ids=str
)
def test_users_text_stays_text_on_a_terminal(server, terminal, command):
    text = "[/b]:x:\x1b]0;t\x07*"
    with Guard.from_url(server.url, worker=text) as guard:
        run = guard.start(text, labels={text: text})
        run.begin(lane=text).end([read(tool=text)] * 3)
        if command != ["top", "--count", "1"]:
            run.stop(text)
    drawn = terminal(*command, *([text] if command[0] not in ("list", "top") else []))
    assert r"[/b]:x:\x1b]0;t\x07*" in drawn
    assert not {"\x1b", "\x07"} & set(STYLES.sub("", drawn))


@pytest.mark.parametrize("command", [["list"], ["show", "migrate-billing"], ["doctor"]], ids=str)
def test_a_narrow_terminal_without_colour(fleet, terminal, command):
    assert re.search(r"\x1b\[3\dm", terminal(*command))
    drawn = terminal(*command, COLUMNS="44", NO_COLOR="1")
    assert not re.search(r"\x1b\[(\d;)?3\dm", drawn)
    assert max(map(len, STYLES.sub("", drawn).splitlines())) <= 44
    assert "…" not in drawn
