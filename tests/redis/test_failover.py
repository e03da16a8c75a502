"""Under failovers, no verdict changes and nothing counts twice, by what the loading processes printed."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import pytest
from redis.crc import key_slot

from guard import Guard
from tests.redis.load import TOKENS
from tests.support.deployments import SERVICE, Cluster, Sentinels
from tests.support.docs import ROOT
from tests.support.servers import wait_until

pytestmark = pytest.mark.chaos

FULL = os.environ.get("CHAOS_FULL") == "1"
PROCESSES, VERDICTS, MOVES = (4, 1000, 100) if FULL else (2, 30, 10)


@contextmanager
def under_load(url, directory, title):
    """Gives a function that reads the record so far, and judges the record at the end."""
    paths = [directory / f"load-{seed}.jsonl" for seed in range(PROCESSES)]

    def record():
        return [json.loads(line) for path in paths for line in path.read_text().split("\n")[:-1]]

    def told():
        assert all(process.poll() is None for process in processes)
        return sum(path.read_text().count('"verdict"') for path in paths)

    def wait_for_verdicts():
        goal = told() + VERDICTS
        wait_until(lambda: time.sleep(0.1) or told() >= goal, "calls to go on", seconds=90)

    processes = []
    try:
        for seed, path in enumerate(paths):
            with path.open("w") as output:
                command = [sys.executable, "-m", "tests.redis.load", url, str(seed)]
                processes.append(subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=output))
        wait_for_verdicts()
        yield record
        wait_for_verdicts()
        for process in processes:
            process.communicate(timeout=30)
            assert process.returncode == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    judge(url, record(), title)


def judge(url, rows, title):
    with Guard.from_url(url, timeout=10) as guard:
        runs = {run.id: run for run in guard.runs()}
    stands = {id: run.verdict.model_dump_json() for id, run in runs.items() if run.verdict}
    changed = [row for row in rows if row[1] == "verdict" and row[2] != stands.get(row[0])]
    total = Counter(row[1] for row in rows)

    def per_run(kind, each=1):
        return Counter(row[0] for row in rows if row[1] == kind for _ in range(each))

    turns, tokens = per_run("turn"), per_run("usage", TOKENS)
    stored_turns = Counter({id: run.turns for id, run in runs.items()})
    stored_tokens = Counter({id: run.tokens for id, run in runs.items()})
    lost_turns, lost_tokens = (turns - stored_turns).total(), (tokens - stored_tokens).total()
    extra_turns = stored_turns - turns - per_run("possible turn")
    extra_tokens = stored_tokens - tokens - per_run("possible usage", TOKENS)
    print(
        f"\n{title}: {len(runs)} runs, {total['verdict']} verdicts told, {len(changed)} changed, "
        f"{total['refused']} calls refused, {total['not found']} runs not found, "
        f"{lost_turns} of {turns.total()} turns and {lost_tokens} of {tokens.total()} tokens lost, "
        f"{extra_turns.total()} turns and {extra_tokens.total()} tokens counted twice"
    )
    assert changed == []
    assert not extra_turns, "turns were counted twice"
    assert not extra_tokens, "tokens were counted twice"
    assert title != "reshard" or lost_turns == lost_tokens == total["not found"] == 0


@pytest.mark.parametrize("cause", ["crash", "order"])
def test_a_sentinel_failover(tmp_path, cause):
    with Sentinels(tmp_path, replicas=2, sentinels=3 if FULL else 1) as deployment:
        deployment.wait_for_quorum()
        with under_load(deployment.url, tmp_path, f"Sentinel failover by {cause}"):
            if cause == "crash":
                deployment.primary.kill()
            else:
                deployment.sentinels[0].ask("SENTINEL", "FAILOVER", SERVICE)
            wait_until(lambda: deployment.named_primary() is not deployment.primary, "a failover", seconds=60)


def test_a_cluster_failover(tmp_path):
    with Cluster(tmp_path, replicated=True) as cluster, under_load(cluster.url, tmp_path, "cluster failover"):
        cluster.primaries[0].kill()
        wait_until(lambda: cluster.replicas[0].ask("ROLE")[0] == "master", "a failover", seconds=60)


def test_a_reshard(tmp_path):
    with Cluster(tmp_path) as cluster, under_load(cluster.url, tmp_path, "reshard") as record:
        moved = set()
        for _ in range(MOVES):
            id = max((row[0] for row in record()), key=lambda id: int(id.removeprefix("run-")))  # in play
            if (slot := key_slot(id.encode())) not in moved:
                source = cluster.owner(id)
                cluster.move_slot(slot, source, cluster.primaries[cluster.primaries.index(source) - 1])
                moved.add(slot)
