"""The same random calls get the same replies, snapshots and events from one server as from a cluster."""

from random import Random

import pytest

from guard import Guard, GuardError, Policy, SharedBudget, TurnBusy, Usage
from tests.shared.crowd import IS_FULL, SEED, show
from tests.support.turns import failure, read

SEQUENCES, CALLS = 200 if IS_FULL else 5, 80
UNEQUAL = {"epoch", "started_at", "last_seen", "taken_at", "elapsed", "at", "sequence"}


def plain(value):
    """Leave out what no two servers agree on."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(exclude={"policy"})
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items() if name not in UNEQUAL}
    return value


class Player:
    def __init__(self, guard, seed):
        self.guard, self.chance, self.turns, self.runs = guard, Random(seed), [], {}
        pick = self.chance.choice
        shared = [
            SharedBudget("tenant", "total", max_tokens=pick([60, 150]), max_runs=pick([1, 2, None])),
            SharedBudget(period="total", max_cost=pick([None, 0.2])),
        ]
        self.policy = Policy(
            shared=shared,
            max_turns=pick([6, 500]),
            max_tokens=pick([None, 100]),
            remind_on_budget=pick([True, False]),
            shadow=self.chance.random() < 0.1,
        )

    def choose(self):
        """Return a call and its arguments."""
        pick, guard = self.chance.choice, self.guard
        id, lane, key = pick("abc"), pick(["main", "main", "sub"]), pick([None, None, "k", "l"])
        tokens = pick([1, 5, 10, 20])
        usage = pick([Usage(tokens, cost=tokens / 1000, model=pick("xy")), Usage(0, 0, 10 * tokens, cost=0)])
        run, budget = guard.run(id), guard.budget("tenant/total", "acme")
        if id not in self.runs:
            return guard.start, (id, self.policy, {"tenant": pick(["acme", "acme", "globex"])}), {}
        begin = {"lane": lane, "reserve": pick([None, None, usage]), "lease": pick([None, None, 600])}
        choices = [
            *[(run.begin, (pick([None, None, None, 1, 2, 4]),), begin)] * 4,
            (run.charge, (usage, key), {"lane": lane}),
            (pick([run.pause, run.resume, run.steer]), (lane,), {}),
            (budget.set, (), {"max_tokens": pick([0, 100, 200, 400])}),
            (pick([budget.unset] * 5 + [run.stop]), (), {}),
        ]
        if self.turns:
            turn = pick(self.turns[-3:])
            results = [pick([read(), read(), read(str(tokens)), failure(name="f", result="no")])]
            choices += [
                *[(turn.next, (results,), {"usage": pick([usage, None]), "checkpoint": key})] * 6,
                (pick([turn, guard.turn(turn.token)]).charge, (usage, key), {}),
                (pick([turn.end, turn.pause]), (results,), {"usage": usage}),
                (pick([turn.renew, turn.release, turn.finish]), (), {}),
            ]
        return pick(choices)

    def step(self):
        call, arguments, options = self.choose()
        try:
            reply = call(*arguments, **options)
        except TurnBusy as busy:
            reply = busy.args[:-1]
        except (GuardError, ValueError) as error:
            reply = type(error), [plain(part) for part in error.args]
        if hasattr(reply, "snapshot"):
            self.runs[reply.id], reply = reply, reply.id
        elif hasattr(reply, "token"):
            self.turns.append(reply)
            reply = repr(reply), reply.last, reply.checkpoint, reply.advice
        return call.__name__, plain(reply), [plain(run.snapshot()) for run in self.runs.values()]

    def aftermath(self):
        """A cluster's run hears of a shared budget's warning only after the call that earned it."""
        logs = [
            sorted(
                map(plain, run.events()),
                key=lambda event: event["kind"] == "warning" and "unit" in event["details"],
            )
            for run in self.runs.values()
        ]
        return logs, {(it.name, it.value): plain(it) for it in self.guard.budgets()}


@pytest.mark.chaos
def test_one_server_and_a_cluster_agree(server, empty_cluster, request):
    for number in range(SEQUENCES):
        seed, prefix = f"{SEED} {number}", f"p{number}"
        with Guard.from_url(server.url, prefix) as one, Guard.from_url(empty_cluster.url, prefix) as many:
            first, second = Player(one, seed), Player(many, seed)
            for step in range(CALLS):
                assert first.step() == second.step(), f"call {step} of sequence {seed}"
            assert first.aftermath() == second.aftermath(), f"sequence {seed}"
        for node in (server, *empty_cluster.servers):
            with node.client() as client:
                client.flushall()
    show(request, sequences=SEQUENCES, calls=SEQUENCES * CALLS)
