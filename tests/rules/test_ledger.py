"""The ledger forgets exactly the least recently seen evidence."""

import pytest
from hypothesis import strategies as st

from guard import ToolResult
from tests.support.turns import failure, fresh, kinds, lane_of, play, read, start

LEDGER = "guard:{r}:ledger"


def test_seeing_an_entry_again_saves_it_from_eviction(guard):
    run = start(guard, ledger_size=2)
    play(run, [read("a"), read("b"), read("a"), read("c"), read("a")])
    assert lane_of(run).no_progress == 1
    play(run, [read("b")])
    assert lane_of(run).no_progress == 0


def test_an_evicted_entry_is_forgotten_with_its_spent_reminder(guard):
    turn = start(guard, ledger_size=2, evidence_threshold=2).begin()
    for _ in range(2):
        turn = turn.next([read(), fresh(), read(), fresh(), fresh()])
        assert kinds(turn) == ["repeated_evidence"]


def test_the_ledger_does_not_grow_past_its_size(guard, store):
    turn = start(guard, ledger_size=5).begin().next([failure() for _ in range(5)])
    full = store.hlen(LEDGER)
    turn.end([failure() for _ in range(60)])
    assert store.hlen(LEDGER) == full > 5


def test_each_lane_has_the_whole_size(guard):
    run = start(guard, ledger_size=1)
    play(run, [read()])
    play(run, [[fresh(), fresh()]], lane="sub")
    play(run, [read()])
    assert lane_of(run).waits == 1


class Model:
    """The same ledger as a dict in order of use."""

    def __init__(self, size):
        self.size, self.seen, self.lost, self.streak = size, {}, set(), 0

    def recover(self):
        self.lost, self.streak = set(self.seen), 0

    def end(self, batch):
        reminded, self.streak = [], self.streak + 1
        for entry in batch:
            tool, _, error = entry
            known = self.seen.keys() - self.lost
            if not (any(it[0] == tool and it[2] for it in known) if error else entry in known):
                self.streak = 0
            self.lost.discard(entry)
            self.seen[entry] = self.seen.pop(entry, 0) + 1
            if self.seen[entry] == 2:
                reminded.append(tool)
            if len(self.seen) > self.size:
                del self.seen[next(iter(self.seen))]
        return reminded


entries = st.tuples(st.sampled_from("abc"), st.booleans(), st.sampled_from([None, "not_found"]))
batches = st.lists(entries, max_size=2) | st.lists(entries, min_size=6, max_size=14)
recoveries = st.sampled_from([False] * 5 + [True])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_ledger_agrees_with_a_plain_model(guard, for_all, size):
    off = ["repeat_thresholds", "max_context_recoveries"]
    off += [
        f"{rule}_{step}" for rule in ("no_progress", "root_cause", "nothing_new") for step in ("warn", "stop")
    ]

    def check(turns):
        run, model = start(guard, ledger_size=size, evidence_threshold=2, **dict.fromkeys(off)), Model(size)
        turn = run.begin()
        for recovers, batch in turns:
            if recovers:
                turn.charge(context_recoveries=1)
                model.recover()
            turn = turn.next([ToolResult(tool, {}, result, error) for tool, result, error in batch])
            assert [item.tool for item in turn.advice] == model.end(batch)
            assert lane_of(run).no_progress == model.streak

    for_all(check, 30, turns=st.lists(st.tuples(recoveries, batches), min_size=8, max_size=16))
