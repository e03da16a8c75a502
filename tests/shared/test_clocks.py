"""Each charge is in the right period, on servers whose date faketime sets."""

import shlex
import shutil
import subprocess
import time
from collections import Counter
from datetime import datetime, timedelta

import pytest

from guard import Guard, Policy, SharedBudget, Usage, admin
from tests.shared.crowd import IS_FULL, processes, show
from tests.support import servers
from tests.support.deployments import Cluster, Replicated
from tests.support.turns import fresh

pytestmark = [
    pytest.mark.chaos,
    pytest.mark.skipif(not shutil.which("faketime"), reason="faketime is not installed"),
]

PERIODS = ("hour", "day", "week", "month")
POLICY = Policy(
    shared=[SharedBudget(period=period, zone="Europe/Berlin") for period in PERIODS],
    ttl=timedelta(days=900),
    max_wall_time=None,
    max_turns=10**6,
)
MIDNIGHTS, DAYS_OFF = 40 if IS_FULL else 2, (-1, 0, 1, -1, 0, 1)


class Clock:
    """Redis reads how far it is from the machine's clock from a file."""

    def __init__(self, path):
        self.path = path

    def set(self, moment):
        scratch = self.path.with_suffix(".new")
        scratch.write_text(f"{moment.timestamp() - time.time():+.6f}")
        scratch.replace(self.path)
        time.sleep(0.005)  # Valkey goes on by its monotonic clock for a moment

    def now(self):
        return time.time() + float(self.path.read_text())


@pytest.fixture
def clock(tmp_path):
    clock = Clock(tmp_path / "offset")
    clock.set(datetime.fromisoformat("2030-01-01T12:00Z"))
    return clock


@pytest.fixture(params=["server", "cluster"])
def url(request, clock, tmp_path, monkeypatch):
    servers.require_redis()
    library = subprocess.check_output(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    settings = [
        f"LD_PRELOAD={library} libc.so.6",  # jemalloc and faketime would each wait for the other to start
        f"FAKETIME_TIMESTAMP_FILE={clock.path}",
        "FAKETIME_NO_CACHE=1",
        "DONT_FAKE_MONOTONIC=1",
    ]
    binary = tmp_path / "redis-server"
    binary.write_text(f'#!/bin/sh\nexport {shlex.join(settings)}\nexec {shlex.quote(servers.BINARY)} "$@"\n')
    binary.chmod(0o755)
    monkeypatch.setattr(servers, "BINARY", str(binary))
    with Cluster(tmp_path) if request.param == "cluster" else Replicated(tmp_path, 0) as site:
        for server in site.servers:  # or a leap of the clock would look like an outage
            server.ask("CONFIG", "SET", "cluster-node-timeout", 10**12)
        yield site.url
        for server in site.servers:  # faketime tidies up only at an orderly exit
            server.process.terminate()
            server.process.wait()


def charge_until_stopped(url, clock, worker, stop):
    """Charge a token a turn to a model of this worker's own, and return Redis's time around each charge."""
    time.time_ns = lambda: round((clock.now() + DAYS_OFF[worker] * 86400) * 1e9)
    spans, usage = [], Usage(1, cost=0, model=str(worker))
    with Guard.from_url(url, timeout=20) as guard:
        while not stop.exists():
            if len(spans) % 20 == 0:
                turn = guard.start(f"{worker}-{len(spans)}", POLICY).begin()
            before = clock.now()
            turn = turn.next([fresh()], usage=usage)
            spans.append((before, clock.now()))
    return spans


def test_periods_end_under_load_whatever_the_workers_clocks_say(url, clock, tmp_path, request):
    stop, first = tmp_path / "stop", datetime.fromisoformat("2030-01-31T00:00+01:00")
    with processes(len(DAYS_OFF)) as pool:
        workers = [pool.submit(charge_until_stopped, url, clock, it, stop) for it in range(len(DAYS_OFF))]
        try:
            for day in range(MIDNIGHTS):
                clock.set(first + timedelta(day, seconds=-0.5))
                time.sleep(0.8)
        finally:
            stop.touch()
        spans = [worker.result(60) for worker in workers]
    with Guard.from_url(url, timeout=20) as guard:
        counters = sorted(admin.spending(guard), key=lambda counter: counter.starts_at)

    # A worker's charges are in order, so the counters say in which period each one is.
    for period in ("day", "week", "month"):  # an hour's counter is gone after a week
        for worker, own in enumerate(spans):
            placed = [
                counter
                for counter in counters
                if counter.name == f"all/{period}" and str(worker) in counter.by_model
                for _ in range(counter.by_model[str(worker)].tokens)
            ]
            for counter, (before, after) in zip(placed, own, strict=True):
                assert counter.starts_at.timestamp() <= after
                assert before < counter.resets_at.timestamp()
    assert sum(counter.name == "all/day" for counter in counters) > MIDNIGHTS
    show(request, midnights=MIDNIGHTS, charges=sum(map(len, spans)))


# When a charge is made, and the start and the length in hours of its day in Berlin.
YEAR = [
    ("2030-03-30T23:59:00+01:00", "2030-03-30T00:00+01:00", 24),
    ("2030-03-31T00:00:01+01:00", "2030-03-31T00:00+01:00", 23),
    ("2030-03-31T01:59:00+01:00", "2030-03-31T00:00+01:00", 23),
    ("2030-03-31T03:00:01+02:00", "2030-03-31T00:00+01:00", 23),
    ("2030-03-31T23:59:00+02:00", "2030-03-31T00:00+01:00", 23),
    ("2030-04-01T00:00:01+02:00", "2030-04-01T00:00+02:00", 24),
    ("2030-10-26T23:59:00+02:00", "2030-10-26T00:00+02:00", 24),
    ("2030-10-27T00:00:01+02:00", "2030-10-27T00:00+02:00", 25),
    ("2030-10-27T02:30:00+02:00", "2030-10-27T00:00+02:00", 25),
    ("2030-10-27T02:30:00+01:00", "2030-10-27T00:00+02:00", 25),
    ("2030-10-27T23:59:00+01:00", "2030-10-27T00:00+02:00", 25),
    ("2030-10-28T00:00:01+01:00", "2030-10-28T00:00+01:00", 24),
]


def test_a_run_outlives_its_calendar_and_both_changes_of_the_clocks(url, clock):
    days = Counter()
    with Guard.from_url(url, timeout=20) as guard:
        turn = guard.start("r", POLICY).begin()
        for at, day, hours in YEAR:
            clock.set(moment := datetime.fromisoformat(at))
            turn = turn.next([fresh()], usage=Usage(1))
            days[datetime.fromisoformat(day), timedelta(hours=hours)] += 1
            hour = guard.budget("all/hour").status()
            assert (hour.starts_at, hour.tokens) == (moment.replace(minute=0, second=0), 1)

        def charged(period):
            budget = guard.budget(f"all/{period}")
            return [counter for counter in [*budget.history(), budget.status()] if counter.tokens]

        assert {(it.starts_at, it.resets_at - it.starts_at): it.tokens for it in charged("day")} == days
        assert [it.tokens for it in charged("week")] == [5, 1, 5, 1]
        assert [it.tokens for it in charged("month")] == [5, 1, 6]
