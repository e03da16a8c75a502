"""What each run does, how it must end, and which faults it meets."""

from dataclasses import dataclass, field
from itertools import cycle, islice

from guard import Policy

POINTS = ("delivered", "begun", "billed", "charged", "ending", "ended", "published", "handed_off", "told")
"""The places in a delivery where a fault can strike, in order. `told` follows hearing the verdict."""

TOKEN_LIMIT = 10**9
ASKS_AT = 3
"""The turn that a run of the script "asks" ends with `Pause`."""


@dataclass(frozen=True)
class Script:
    verdict: str
    turns: int
    reminders: dict = field(default_factory=dict)
    limits: dict = field(default_factory=dict)

    @property
    def policy(self):
        return Policy(**{"max_tokens": TOKEN_LIMIT, "max_attempts": 100, **self.limits})


SCRIPTS = {
    "healthy": Script("completed", 6),
    "recovers": Script("completed", 7, {4: ["repeated_call"]}),
    "asks": Script("completed", 6),
    "loops": Script(
        "stuck/no_progress",
        9,
        {4: ["repeated_call"], 6: ["repeated_call", "no_progress"], 9: ["repeated_call"]},
    ),
    "denied": Script("stuck/repeated_root_cause", 3, {3: ["repeated_root_cause"]}),
    "endless": Script("budget_exhausted/turns", 5, limits={"max_turns": 5}),
    "spends": Script("budget_exhausted/tokens", 4),
    "poison": Script("budget_exhausted/attempts", 1, limits={"max_attempts": 3}),
}


@dataclass(frozen=True)
class Size:
    runs: int
    workers: int
    deletions: int
    child_kills_a_point: int
    duplicates_a_point: int
    worker_kills: int
    outages_a_kind: int
    seconds: int


SHORT = Size(
    runs=22,
    workers=2,
    deletions=8,
    child_kills_a_point=1,
    duplicates_a_point=2,
    worker_kills=2,
    outages_a_kind=1,
    seconds=300,
)
FULL = Size(
    runs=200,
    workers=4,
    deletions=100,
    child_kills_a_point=10,
    duplicates_a_point=10,
    worker_kills=18,
    outages_a_kind=4,
    seconds=1200,
)


def plan_runs(size, random):
    """By run id, its script's name and its faults. Each strikes once, at its turn or a later one."""
    ordinary = [name for name in SCRIPTS if name != "poison"]
    poisoned = max(1, size.runs // 30)
    names = ["poison"] * poisoned + list(islice(cycle(ordinary), size.runs - poisoned))
    random.shuffle(names)
    runs = {f"{index}-{name}": (name, []) for index, name in enumerate(names)}

    faults = [("child kill", point) for point in POINTS * size.child_kills_a_point]
    faults += [("duplicate", point) for point in POINTS * size.duplicates_a_point]
    points = cycle(random.sample(POINTS, len(POINTS)))
    faults += [("worker kill", point) for point in islice(points, size.worker_kills)]
    targets = [run for run in runs.values() if run[0] != "poison"]
    for action, point in faults:
        name, planned = random.choice(targets)
        planned.append((action, point, random.randint(1, SCRIPTS[name].turns - 2)))
    return runs


def plan_outages(kinds, runs, random):
    """Each outage, after the count of attempts at which it strikes, so that it always meets work."""
    share = 0.8 * _turns(runs) / len(kinds)
    shuffled = random.sample(kinds, len(kinds))
    return [(share * (index + random.uniform(0.3, 1)), kind) for index, kind in enumerate(shuffled)]


def plan_deletions(size, runs, random):
    """The counts of attempts after which a queued message is deleted."""
    return sorted(random.uniform(0, 0.7 * _turns(runs)) for _ in range(size.deletions))


def _turns(runs):
    return sum(SCRIPTS[name].turns for name, _ in runs.values())
