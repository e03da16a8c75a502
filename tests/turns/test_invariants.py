"""What holds however the calls of several attempts and lanes are interleaved, and resent."""

import json
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import strategies as st

from guard import RunStopped, TurnBusy, TurnDone, Usage
from guard._store.requests import Request
from tests.support.servers import dump
from tests.support.turns import failure, read, start

COUNTERS = ("turns", "tokens", "cost", "provider_retries", "context_recoveries")
RESULTS = [read("a"), read("a"), read("b"), failure(name="a", result="x"), failure("not_found", "b", "x")]
CALLS = ["begin"] * 5 + ["end", "next", "charge"] * 3
CALLS += ["finish", "renew", "release", "spend", "hand_off", "steer", "pause", "resume", "extend"]

policies = st.fixed_dictionaries(
    {
        "max_turns": st.sampled_from([500, 8]),
        "max_tokens": st.sampled_from([10_000, 60]),
        "max_attempts": st.sampled_from([20, 3]),
        "max_context_recoveries": st.none(),
        "repeat_thresholds": st.just((2, 3)),
        "no_progress_warn": st.just(2),
        "no_progress_stop": st.sampled_from([None, 4]),
        "remind_on_budget": st.booleans(),
        "shadow": st.sampled_from([False, False, False, True]),
    }
)


class Fleet:
    """Makes random calls on one run, and keeps its own account of them."""

    def __init__(self, run, random):
        self.run, self.random = run, random
        self.turns, self.verdicts, self.spent = [], [], Counter()
        self.closing_tokens, self.advice, self.winners, self.ended = {}, {}, {}, []

    def step(self):
        name = self.random.choice(CALLS) if self.turns else "begin"
        try:
            with suppress(TurnBusy, TurnDone):
                getattr(self, name if self.random.random() > 0.01 else "stop")()
        except RunStopped as stop:
            self.verdicts.append(stop.verdict)

    def _lane(self):
        return self.random.choice(["main", "sub", "sub"])

    def _turn(self):
        return self.random.choice(self.turns[-4:])

    def _results(self):
        return self.random.choices(RESULTS, k=self.random.randrange(4))

    def _admitted(self, turn):
        assert not self.verdicts
        assert self.advice.setdefault((turn.lane, turn.number), turn.advice) == turn.advice
        self.turns.append(turn)

    def _closing_usage(self, turn):
        attempt = turn.lane, turn.number, turn.attempt
        if attempt not in self.closing_tokens:
            self.closing_tokens[attempt] = self.random.randrange(10)
            self.spent["tokens"] += self.closing_tokens[attempt]
        return Usage(self.closing_tokens[attempt])

    def _won(self, turn):
        assert self.winners.setdefault((turn.lane, turn.number), turn.attempt) == turn.attempt
        self.ended.append(turn)

    def begin(self):
        # A lane is either numbered or not, as in a real fleet.
        lane, lease = self._lane(), self.random.choice([None, None, 600])
        number = self.random.randint(1, 5) if lane == "sub" else None
        self._admitted(self.run.begin(number, lane=lane, lease=lease))

    def charge(self):
        tokens, retries, recoveries = (self.random.randrange(limit) for limit in (10, 2, 2))
        self.spent.update(tokens=tokens, cost=tokens, provider_retries=retries, context_recoveries=recoveries)
        self._turn().charge(Usage(tokens, cost=tokens), retries=retries, context_recoveries=recoveries)

    def end(self):
        turn = self._turn()
        turn.end(self._results(), usage=self._closing_usage(turn), checkpoint=repr(turn))
        self._won(turn)

    def next(self):
        turn = self._turn()
        self._admitted(turn.next(self._results(), usage=self._closing_usage(turn)))
        self._won(turn)

    def finish(self):
        turn = self._turn()
        if verdict := turn.finish(usage=self._closing_usage(turn)):
            self.verdicts.append(verdict)
        self._won(turn)

    def renew(self):
        self._turn().renew()

    def release(self):
        self._turn().release()

    def spend(self):
        tokens = self.random.randrange(10)
        self.spent.update(tokens=tokens, cost=tokens)
        self.run.charge(Usage(tokens, cost=tokens), lane=self._lane())

    def hand_off(self):
        for turn in self.ended[-1:]:
            self.run.hand_off(turn.number, lane=turn.lane)

    def steer(self):
        self.run.steer(self._lane())

    def pause(self):
        self.run.pause(self._lane())

    def resume(self):
        self.run.resume()

    def extend(self):
        self.run.extend(max_tokens=self.run.snapshot().policy.max_tokens + 20)

    def stop(self):
        self.verdicts.append(self.run.stop())


def test_one_verdict_exact_counters_and_advice_to_one_turn(make_guard, for_all):
    heard = []
    guard = make_guard(on_event=heard.append)

    def check(policy, random):
        heard.clear()
        run = start(guard, **policy)
        fleet = Fleet(run, random)
        for _ in range(40):
            fleet.step()
            # The fleet's account only grows, so counters that match it never fall.
            snapshot, expected = run.snapshot(), fleet.spent + Counter(turns=len(fleet.advice))
            assert [getattr(snapshot, name) for name in COUNTERS] == [expected[name] for name in COUNTERS]
            assert set(fleet.verdicts) == {snapshot.verdict} - {None}

        events = run.events()
        assert heard == events
        assert [event for event in events if event.kind == "terminated"] == (
            events[-1:] if fleet.verdicts else []
        )
        told = Counter((*turn, item.kind) for turn, advice in fleet.advice.items() for item in advice)
        recorded = Counter(
            (event.lane, event.turn, event.reason) for event in events if event.kind == "advice"
        )
        assert told == (Counter() if policy["shadow"] else recorded)
        for kind in ("no_progress", "repeated_root_cause"):
            fired = sum(event.kind == "warning" and event.reason == kind for event in events)
            assert sum(count for (*_, it), count in told.items() if it == kind) <= fired

    for_all(check, 50, policy=policies, random=st.randoms(use_true_random=True))


@pytest.fixture
def sent(monkeypatch):
    """Each request that has been answered, with its answer."""
    sent, decode = [], Request.decode

    def recording(request, raw):
        sent.append((request, decode(request, raw)))
        return sent[-1][1]

    monkeypatch.setattr(Request, "decode", recording)
    return sent


def test_a_resend_at_any_later_point_changes_nothing(guard, store, for_all, sent):
    def resend(request, first, has_verdict):
        before = dump(store)
        again = json.loads(store.execute_command(*request.command(with_source=True)))
        assert dump(store) == before
        assert "events" not in again
        if first["status"] == "turn" and has_verdict:
            assert again["status"] == "stopped"
        elif first["status"] == "turn":
            facts = ("status", "number", "attempt", "advice")
            assert [again.get(fact) for fact in facts] == [first.get(fact) for fact in facts]
        elif first["status"] in ("stopped", "verdict"):
            assert (again["status"], again["state"]) == (first["status"], first["state"])
        elif "lease_ms" not in json.loads(request.body):  # a renewal tells how the lease stands now
            assert again["status"] == first["status"] or (has_verdict and first["status"] == "done")

    def check(policy, random):
        sent.clear()
        fleet = Fleet(start(guard, **policy), random)
        for _ in range(30):
            fleet.step()
            # A refused begin is decided afresh.
            settled = [
                (request, first) for request, first in sent if request.run_id and first["status"] != "busy"
            ]
            resend(*random.choice(settled), has_verdict=bool(fleet.verdicts))

    for_all(check, 40, policy=policies, random=st.randoms(use_true_random=True))
