import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.fleet import ROOT, Fleet, group_members
from tests.support.servers import keys_without_ttl

VERDICTS = [
    "completed",
    "stuck/no_progress",
    "stuck/repeated_root_cause",
    "budget_exhausted/tokens",
    "completed",
    "completed",
]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not re.match("TURNGUARD_URL|FLEET_", name)
}


@contextmanager
def demo(*arguments):
    command = [sys.executable, "-m", "workers.demo", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, start_new_session=True, **pipes) as process:
        try:
            yield process
            assert group_members(process.pid) == []
        finally:
            for pid in group_members(process.pid):
                os.kill(pid, signal.SIGKILL)


def play(*arguments):
    with demo(*arguments) as process:
        output = process.communicate(timeout=120)[0]
    assert (process.returncode, re.findall(r"=> (\S+)", output)) == (0, VERDICTS), output
    return output


def test_the_demo_shows_six_verdicts_and_several_workers():
    output = play()
    assert "repeated_root_cause after 3 turns" in output
    assert re.findall(r"main +(\d+) .* repeated_evidence", output) == ["6", "7"]
    assert re.search(r"(?s)Paused after turn 2.*main +3 .* order-7 is refunded", output)
    assert re.search(
        r"(?s)1,050 of today's 1,000 tokens.*raises its limit.*main +4 .*explain invoices", output
    )
    assert len(set(re.findall(r"\d +(worker-\d) ", output))) > 1


def interrupt(send, number, scene, *arguments):
    with demo(*arguments) as process:
        next(line for line in process.stdout if line.startswith(f"{scene}."))
        assert len(group_members(process.pid)) == 4
        send(process.pid, number)
        assert "Traceback" not in process.communicate(timeout=60)[0]
    assert process.returncode == 128 + number


@pytest.mark.parametrize(
    "arguments",
    [["user:hunter2@127.0.0.1"], ["redis://user:hunter2/@127.0.0.1"], ["-", "user:hunter2@127.0.0.1"]],
)
def test_a_bad_url_is_refused_without_its_password(arguments):
    command = [sys.executable, "-m", "workers.demo", *arguments]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (ran.returncode != 0, "hunter2" in ran.stdout + ran.stderr) == (True, False)


def test_ctrl_c_leaves_no_process():
    interrupt(os.killpg, signal.SIGINT, 1)


def test_a_terminated_demo_leaves_no_process_and_only_expiring_keys_on_a_given_redis(server):
    interrupt(os.kill, signal.SIGTERM, 2, server.url)
    with server.client() as client:
        assert client.keys("guard:*:state")
        assert keys_without_ttl(client) == []


PRODUCER = """
from guard import Policy, ToolRule
from tests.support.servers import wait_until
from workers import agents, app, transcripts

run = app.guard.start("lead", Policy(tools={"wait": ToolRule(poll=True)}, on_lane_stuck="stop_lane"))
started = agents.lead.start(run, {"a": "Explain tax", "b": "Refund order-1", "c": "Publish it"})

def paused_after(turn):
    lane = run.snapshot().lanes.get("b")
    return lane and lane.paused and lane.turn == turn and lane.checkpoint

checkpoint = wait_until(lambda: paused_after(2), "the question", 90)
agents.agent.resume(run, "b")
assert wait_until(lambda: paused_after(3), "a resume without a decision to pause again", 90) == checkpoint
agents.decide(run, checkpoint, False, "b")
verdict = started.wait(90)
print(verdict, transcripts.load(run.id, verdict.checkpoint)[-1]["content"])
print(transcripts.load(run.id, run.snapshot().lanes["b"].checkpoint)[-2]["content"])
"""


def test_a_running_fleet_serves_the_demo_and_a_lead_with_a_refusal_and_a_stuck_lane(server, tmp_path):
    with Fleet("workers.app", tmp_path, TURNGUARD_URL=server.url, FLEET_NAME="", FLEET_LEASE="1") as fleet:
        fleet.launch(concurrency=3)
        command = [sys.executable, "-c", PRODUCER]
        with subprocess.Popen(
            command, cwd=ROOT, env=fleet.environment, text=True, stdout=subprocess.PIPE
        ) as lead:
            play(server.url, "--no-workers")
            assert lead.communicate(timeout=120)[0].splitlines() == [
                "completed a: I can now explain tax.",
                "b: I have dealt with order-1.",
                "c: stuck/repeated_root_cause",
                "a person refused this",
            ]
