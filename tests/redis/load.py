"""This process plays runs until its input closes, and prints what the guard told it as lines of JSON.

A row is a run's id and a kind. "turn" and "usage" were acknowledged, so Redis counted them once.
"possible turn" and "possible usage" were sent, and Redis counted them once or not at all.
"""

import json
import random
import select
import sys
from itertools import count

from guard import Guard, GuardUnavailable, RunNotFound, RunStopped, Usage
from guard._redis.blocking_connections import BlockingConnections

TOKENS = 10
RESENT_SHARE = 0.2


class Resends:
    """Sends some commands twice, as after a lost reply, and counts those and the real resends.

    A failover alone resends an applied call too rarely to show that it counts once.
    """

    def __init__(self, chance):
        self.count = 0
        send = BlockingConnections.exchange

        async def exchange(*arguments):
            try:
                if chance.random() < RESENT_SHARE:
                    await send(*arguments)
                    self.count += 1
                return await send(*arguments)
            except Exception:
                self.count += 1
                raise

        BlockingConnections.exchange = exchange


def note(id, *row):
    print(json.dumps([id, *row]), flush=True)


def begin(run, resends):
    before = resends.count
    try:
        turn = run.begin()
    except RunStopped, GuardUnavailable:
        if resends.count > before:  # an earlier copy may have been admitted
            note(run.id, "possible turn")
        raise
    note(run.id, "turn")
    return turn


def end(run, turn):
    try:
        turn.end(usage=Usage(TOKENS))
    except RunStopped:
        note(run.id, "usage")  # spending counts after a verdict too
        raise
    except GuardUnavailable:
        note(run.id, "possible usage")
        raise
    note(run.id, "usage")


def play(guard, id, chance, resends):
    try:
        run = guard.start(id)
        for _ in range(chance.randint(1, 4)):
            end(run, begin(run, resends))
        note(id, "verdict", chance.choice([run.stop, run.fail])().model_dump_json())
    except RunStopped as stop:
        note(id, "verdict", stop.verdict.model_dump_json())
    except GuardUnavailable:
        note(id, "refused")
    except RunNotFound:
        note(id, "not found")


if __name__ == "__main__":
    url, seed = sys.argv[1:]
    guard, chance = Guard.from_url(url), random.Random(seed)
    resends = Resends(chance)
    for number in count():
        play(guard, f"run-{number}", chance, resends)  # the same ids in each process, so that they race
        if select.select([sys.stdin], [], [], 0.005)[0]:
            break
