import signal
import subprocess
import sys

from tests.support.fleet import ROOT, group_members
from tests.support.servers import wait_until

PARENT = """
from tests.support.processes import Tethered

Tethered(["sleep", "60"])
print(Tethered(["sh", "-c", "sleep 60 & sleep 60"], start_new_session=True).pid, flush=True)
input()
"""


def test_children_and_their_groups_end_with_a_terminated_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], cwd=ROOT, start_new_session=True, **pipes
    ) as parent:
        leader = int(parent.stdout.readline())
        wait_until(lambda: len(group_members(leader)) >= 2, "the group to form")
        assert len(group_members(parent.pid)) == 2
        parent.send_signal(signal.SIGTERM)
        wait_until(lambda: not group_members(leader) + group_members(parent.pid), "every process to end")
