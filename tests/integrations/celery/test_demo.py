import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.fleet import ROOT, Fleet, group_members
from tests.support.servers import keys_without_ttl

VERDICTS = ["completed", "stuck/no_progress", "stuck/repeated_root_cause", "budget_exhausted/tokens"]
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


def test_the_demo_shows_four_verdicts_and_several_workers():
    output = play()
    assert "repeated_root_cause after 3 turns" in output
    assert re.findall(r"main +(\d+) .* repeated_evidence", output) == ["6", "7"]
    assert len(set(re.findall(r"\d +(worker-\d) ", output))) > 1


def test_the_demo_leaves_only_expiring_keys_on_a_given_redis(server):
    play(server.url)
    with server.client() as client:
        assert len(client.keys("guard:*:state")) == 4
        assert keys_without_ttl(client) == []


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_an_interrupted_demo_leaves_no_process(send, number):
    with demo() as process:
        next(line for line in process.stdout if line.startswith("2."))
        assert len(group_members(process.pid)) == 4
        send(process.pid, number)
        assert "Traceback" not in process.communicate(timeout=30)[0]
    assert process.returncode == 128 + number


LEAD = """
from guard import Policy, ToolRule
from workers import agents, app, transcripts

run = app.guard.start("lead", Policy(tools={"wait": ToolRule(poll=True)}))
verdict = agents.lead.start(run, {"a": "Explain tax", "b": "Explain fees"}).wait(60)
print(verdict, transcripts.load(run.id, verdict.checkpoint)[-1]["content"])
"""


def test_a_running_fleet_serves_the_demo_and_a_lead_that_collects_answers(server, tmp_path):
    with Fleet("workers.app", tmp_path, TURNGUARD_URL=server.url, FLEET_NAME="") as fleet:
        fleet.start(2)
        play(server.url, "--no-workers")
        output = subprocess.check_output(
            [sys.executable, "-c", LEAD], cwd=ROOT, env=fleet.environment, text=True
        )
    assert output == "completed a: I can now explain tax.\nb: I can now explain fees.\n"
