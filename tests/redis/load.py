"""A process that plays runs until its input closes, and prints what the guard told it, a JSON row a line."""

import json
import random
import select
import sys
from itertools import count

from guard import Guard, GuardUnavailable, RunNotFound, RunStopped, Usage

TOKENS = 10


def play(guard, id, chance):
    def note(*row):
        print(json.dumps([id, *row]), flush=True)

    try:
        run = guard.start(id)
        for _ in range(chance.randint(1, 4)):
            turn = run.begin()
            note("turn")
            turn.end(usage=Usage(TOKENS))
            note("usage")
        note("verdict", chance.choice([run.stop, run.fail])().model_dump_json())
    except RunStopped as stop:
        note("verdict", stop.verdict.model_dump_json())
    except GuardUnavailable:
        note("refused")
    except RunNotFound:
        note("not found")


if __name__ == "__main__":
    url, seed = sys.argv[1:]
    guard, chance = Guard.from_url(url), random.Random(seed)
    for number in count():
        play(guard, f"run-{number}", chance)  # the same ids in each process, so that they race
        if select.select([sys.stdin], [], [], 0.005)[0]:
            break
