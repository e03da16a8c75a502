from datetime import timedelta

import pytest

from guard import Guard
from tests.cli.scene import populate
from tests.support.deployments import Replicated, frozen
from tests.support.turns import stopped


def live(fleet):
    return sorted(run.id for run in fleet.runs() if not run.verdict)


def test_a_stop_sticks_with_its_note_and_who_gave_it(fleet, cli):
    said = cli("stop", "triage-77", "--note", "looping", "--by", "on-call").stdout
    assert said.startswith("triage-77: Cancelled by on-call after 5 turns")
    verdict = stopped(fleet.run("triage-77").begin)
    assert (verdict.outcome, verdict.note, verdict.worker) == ("cancelled", "looping", "on-call")
    assert cli("stop", "triage-77", "--note", "again").stdout == said.replace(
        ": ", ": Had ended already. ", 1
    )


def test_stopping_by_label_needs_a_yes(fleet, cli):
    before = live(fleet)
    assert "needs --yes" in cli("stop", "--label", "tenant=acme", code=1).stderr
    planned = cli.json("stop", "--label", "tenant=acme", "--dry-run")
    assert planned == [{"id": id, "verdict": None} for id in ("approve-refund", "migrate-billing")]
    cli("stop", "triage-77", "--dry-run")
    assert live(fleet) == before
    assert len(cli.json("stop", "--label", "tenant=acme", "--yes")) == 2
    assert live(fleet) == ["nightly-report", "triage-77"]


@pytest.mark.parametrize(("answer", "left"), [("n", 4), ("", 4), ("y", 2)])
def test_a_terminal_is_asked(fleet, terminal, answer, left):
    assert "Stop 2 live runs with tenant=acme?" in terminal(
        "stop", "--label", "tenant=acme", typed=answer + "\n"
    )
    assert len(live(fleet)) == left


def test_each_order_is_an_event(fleet, cli):
    assert cli.json("pause", "triage-77")["paused"]
    assert not cli.json("resume", "triage-77")["paused"]
    cli("steer", "triage-77")
    cli("extend", "triage-77", "--max-turns", "900", "--max-wall-time", "2h30m")
    run = fleet.run("triage-77")
    assert [event.kind for event in run.events() if "@" in event.worker] == [
        "paused",
        "resumed",
        "steered",
        "extended",
    ]
    assert (run.snapshot().policy.max_turns, run.snapshot().policy.max_wall_time) == (
        900,
        timedelta(minutes=150),
    )


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["stop"], 2, "either RUN or --label"),
        (["stop", "triage-77", "--label", "tenant=acme"], 2, "either RUN or --label"),
        (["stop", "--label", "acme"], 2, "NAME=VALUE"),
        (["extend", "triage-77"], 2, "needs a limit"),
        (["extend", "triage-77", "--max-turns", "3"], 2, "only raises"),
        (["extend", "triage-77", "--max-cost", "nan"], 2, "max_cost"),
        (["extend", "triage-77", "--max-wall-time", "2h30"], 2, "2h30m"),
        (["pause", "triage-77", "--lane", "mian"], 2, "no lane 'mian'"),
        (["pause", "ticket-4182"], 6, "has ended as stuck/no_progress"),
    ],
)
def test_a_bad_order_names_its_cause_and_changes_nothing(fleet, cli, arguments, code, cause):
    assert cause in cli(*arguments, code=code).stderr
    assert len(fleet.run("triage-77").events()) == 1


def test_a_run_that_cannot_be_stopped_spares_no_other(fleet, server, cli):
    with server.client() as client:
        client.hset("guard:{approve-refund}:state", "format", 99)
    assert len(cli.json("list")) == 8
    assert "1 run left out" in cli("stop", "--label", "tenant=acme", "-y", code=5).stderr
    assert fleet.run("migrate-billing").snapshot().verdict


def test_a_verdict_from_a_later_release_is_shown(fleet, server, cli):
    fleet.run("triage-77").stop()
    with server.client() as client:
        later = {"format": 99, "verdict": "evicted", "verdict_reason": "moon_phase", "warned": "moon_phase"}
        client.hset("guard:{triage-77}:state", mapping=later)
    assert "evicted/moon_phase" in cli("show", "triage-77").stdout
    assert "moon_phase" in cli("list").stdout


def test_a_tenant_is_stopped_although_a_replica_is_stalled(tmp_path, cli):
    with Replicated(tmp_path) as pair, Guard.from_url(pair.url) as guard:
        populate(guard)
        with frozen(pair.replicas[0]):
            assert (
                "2 runs left out" in cli("stop", "--label", "tenant=acme", "-y", url=pair.url, code=4).stderr
            )
            assert len(cli.json("list", url=pair.url, code=4)) == 6
        assert live(guard) == ["nightly-report", "triage-77"]
