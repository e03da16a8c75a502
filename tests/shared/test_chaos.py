"""Through kills, lost replies, resends and redeliveries, each counter is the sum of its runs' spending."""

import os
import signal
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest
from redis.crc import key_slot
from redis.exceptions import ConnectionError as ConnectionLost
from redis.exceptions import RedisError

from guard import Guard, GuardError, GuardUnavailable, Policy, SharedBudget, Usage, admin
from guard._redis.blocking_connections import BlockingConnections
from tests.shared.crowd import IS_FULL, SEED, forking, show
from tests.support.turns import fresh

pytestmark = pytest.mark.chaos

SECONDS, WORKERS, RUNS_A_SECOND = 60 if IS_FULL else 2, 6, 5
# Each model has three digits of a run's tokens to itself, so a run's total tells what each model spent.
TOKENS = {"small": 1, "medium": 1000, "large": 1_000_000}
NANODOLLARS_A_TOKEN = 7
FAULTS = {
    "killed before": 0.005,
    "killed after": 0.01,
    "lost reply": 0.04,
    "resent": 0.04,
    "resent late": 0.02,
}


def policy(most_tokens=None):
    shared = [
        SharedBudget("tenant", "total"),
        SharedBudget(period="month", zone="Europe/Berlin"),
        SharedBudget("tenant", timedelta(seconds=1), max_tokens=most_tokens),
    ]
    return Policy(shared=shared, max_attempts=None)


def start(guard, number, most_tokens=None):
    return guard.start(f"run-{number}", policy(most_tokens), {"tenant": f"tenant-{number % 3}"})


def inject_faults(chance, note):
    """Strike any command that this process sends."""
    send, late = BlockingConnections.exchange, []

    async def exchange(*arguments):
        [fault] = chance.choices([*FAULTS, None], [*FAULTS.values(), 1 - sum(FAULTS.values())])
        if fault:
            note(fault)
        if fault == "killed before":
            os.kill(os.getpid(), signal.SIGKILL)
        if late and chance.random() < 0.2:
            with suppress(RedisError):
                await send(*late.pop())
        replies = await send(*arguments)
        match fault:
            case "killed after":
                os.kill(os.getpid(), signal.SIGKILL)
            case "lost reply":
                raise ConnectionLost("the reply was lost")
            case "resent":
                return await send(*arguments)
            case "resent late":
                late.append(arguments)
        return replies

    BlockingConnections.exchange = exchange


def deliver(guard, number, chance):
    """Do as a message for one of the run's first turns would, which others may be at too."""

    def usage():
        model = chance.choice(list(TOKENS))
        return Usage(TOKENS[model], cost=TOKENS[model] * NANODOLLARS_A_TOKEN / 1e9, model=model)

    def key():
        return chance.choice([None, f"key-{chance.randrange(10)}"])

    run = start(guard, number, 10_000_000)
    if chance.random() < 0.3:  # perhaps after the verdict
        run.charge(usage(), key())
    reserve = chance.choice([None, Usage(1_000_000)])
    turn = run.begin(chance.choice([None, 1, 2]), lane=chance.choice(["main", "sub"]), reserve=reserve)
    while chance.random() < 0.7:
        holder = chance.choice([turn, turn, guard.turn(turn.token)])
        with suppress(GuardUnavailable):  # the holder's next call carries it
            holder.charge(usage(), key())
        if chance.random() < 0.5:
            turn = holder.next([fresh()], usage=usage())
    turn.finish(usage=usage()) if chance.random() < 0.3 else turn.end([fresh()], usage=usage())


def work(url, seed, began, notes):
    with notes.open("a", buffering=1) as file:
        guard, chance = Guard.from_url(url, timeout=0.5), Random(seed)
        inject_faults(chance, lambda fault: file.write(fault + "\n"))
        while True:
            number = int((time.monotonic() - began) * RUNS_A_SECOND) + chance.randrange(4)
            try:
                guard.sweep() if chance.random() < 0.01 else deliver(guard, number, chance)
            except GuardError as error:
                if type(error) is GuardError:  # a script has failed
                    raise
                file.write(type(error).__name__ + "\n")


def keep_working(url, notes, is_over):
    """Replace workers as they die, and kill some at any moment."""
    chance, began, workers = Random(SEED), time.monotonic(), []
    try:
        while not is_over():
            assert {worker.exitcode for worker in workers} <= {None, -signal.SIGKILL}
            workers = [worker for worker in workers if worker.exitcode is None]
            if len(workers) < WORKERS:
                workers.append(forking.Process(target=work, args=(url, chance.random(), began, notes)))
                workers[-1].start()
            elif chance.random() < 0.1:
                chance.choice(workers).kill()
                with notes.open("a") as file:
                    file.write("killed at random\n")
            else:
                time.sleep(0.01)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    return int((time.monotonic() - began) * RUNS_A_SECOND) + 4


def move_slots(cluster, until, notes):
    """Move the counters' slot, the index's and some runs' to another shard and back, a key at a time."""
    began = time.monotonic()
    while time.monotonic() < until:
        for tag in ("guard", "guard:index", f"run-{int((time.monotonic() - began) * RUNS_A_SECOND) + 3}"):
            home = cluster.owner(tag)
            away = next(node for node in cluster.primaries if node is not home)
            for source, target in ((home, away), (away, home)):
                time.sleep(SECONDS / 15)
                cluster.move_slot(key_slot(tag.encode()), source, target)
                with notes.open("a") as file:
                    file.write("slots moved\n")
            if time.monotonic() > until:
                return


def expected_and_counted(guard):
    """What the runs have spent, and what the counters say, by budget, value and figure."""
    expected, counted = Counter(), Counter()
    for run in guard.runs():
        for budget in policy().shared:
            counter = budget.name, run.labels.get(budget.per)
            expected[*counter, "tokens"] += run.tokens
            expected[*counter, "cost"] += round(run.cost * 1e9)
            for model, tokens in TOKENS.items():
                share = run.tokens // tokens % 1000 * tokens
                expected[*counter, model, "tokens"] += share
                expected[*counter, model, "cost"] += share * NANODOLLARS_A_TOKEN
    for status in admin.spending(guard):
        for row, spent in [((), status), *(((model,), it) for model, it in status.by_model.items())]:
            counted[status.name, status.value, *row, "tokens"] += spent.tokens
            counted[status.name, status.value, *row, "cost"] += round(spent.cost * 1e9)
    return expected, counted


def check(site, runs, notes, request):
    for (
        server
    ) in site.servers:  # a minute passes, after which a sweep looks at runs whose start was cut short
        with server.client() as client, suppress(RedisError):
            for entry in client.zrange("guard:index", 0, -1):
                client.zadd("guard:index", {entry: 0})
    with Guard.from_url(site.url, timeout=10) as guard:
        guard.sweep()
        expected, counted = expected_and_counted(guard)
        assert counted == expected
        for number in range(runs):  # each start is delivered once more
            start(guard, number)
        started = Counter()
        for status in admin.spending(guard):
            started[status.name] += status.runs
    assert started == dict.fromkeys(["tenant/total", "all/month", "tenant/1s"], runs)

    seen = Counter(notes.read_text().splitlines())
    charges = sum(expected["all/month", None, model, "tokens"] // tokens for model, tokens in TOKENS.items())
    assert min(charges, seen["lost reply"], seen["resent"]) > 0
    show(request, runs=runs, charges=charges, **seen)


def test_each_counter_is_the_sum_of_its_runs(site, tmp_path, request):
    notes, until = tmp_path / "notes", time.monotonic() + SECONDS
    check(site, keep_working(site.url, notes, lambda: time.monotonic() > until), notes, request)


def test_so_it_is_through_a_reshard(empty_cluster, tmp_path, request):
    notes = tmp_path / "notes"
    mover = forking.Process(target=move_slots, args=(empty_cluster, time.monotonic() + SECONDS, notes))
    mover.start()
    try:
        runs = keep_working(empty_cluster.url, notes, lambda: not mover.is_alive())
    finally:
        mover.join()
    assert mover.exitcode == 0
    check(empty_cluster, runs, notes, request)
