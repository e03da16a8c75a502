"""What a run keeps in Redis, and how runs are found."""

import pytest
from redis.crc import key_slot

from guard import Policy, RunNotFound, Usage
from tests.support.servers import dump, wait_until
from tests.support.turns import fresh, lane_of, play, read, start, stopped, story

STATE = "guard:{r}:state"
ODD_IDS = ["}", "{a}", "%7Ba%7D", "a}:state", "*", "[a]?\\", "a", "a b\r\n\x00", "é" * 128]


def test_state_explains_itself(guard, store):
    run = start(guard, max_turns=60)
    run.begin().end([read()], usage=Usage(5))
    run.stop()
    expected = {"format": "2", "max_turns": "60", "turns": "1", "tokens": "5", "verdict": "cancelled"}
    assert expected.items() <= store.hgetall(STATE).items()
    assert store.type("guard:{r}:ledger") == "hash"
    assert all(key.startswith("guard:{r}:") for key in store.scan_iter("guard:{*"))


def test_any_text_is_an_id_of_its_own_with_keys_in_one_slot(guard, store):
    for tokens, id in enumerate(ODD_IDS):
        before = set(store.keys("guard:{*"))
        guard.start(id).begin().end([read()], usage=Usage(tokens))
        assert len({key_slot(key.encode()) for key in set(store.keys("guard:{*")) - before}) == 1
    assert {run.id: run.tokens for run in guard.runs()} == {id: n for n, id in enumerate(ODD_IDS)}


def test_starting_again_joins_and_changes_nothing(guard, store):
    guard.start("r", Policy(max_turns=5), {"a": "1"}).begin()
    before = dump(store)
    run = guard.start("r", Policy(max_turns=9), {"a": "2"})
    assert dump(store) == before
    assert (run.snapshot().policy, run.snapshot().labels) == (Policy(max_turns=5), {"a": "1"})


def test_only_start_creates_a_run(guard, store):
    run = guard.run("r")
    for call in (run.begin, run.steer, run.pause, run.resume, run.stop, run.fail, run.snapshot, run.events):
        with pytest.raises(RunNotFound):
            call()
    assert store.keys("guard:{*") == []


def test_a_run_expires_whole(guard, store):
    start(guard, ttl=0.05)
    wait_until(lambda: not store.keys("guard:{*"), "the run to expire")
    with pytest.raises(RunNotFound):
        guard.run("r").begin()


def test_a_write_renews_every_ttl_and_a_read_none(guard, store):
    run = start(guard, ttl=5000)
    turn = run.begin().next([read()])
    for key in store.scan_iter("guard:{*"):
        store.expire(key, 100)
    run.snapshot(), run.events(), list(guard.runs())
    assert max(map(store.ttl, store.keys("guard:{*"))) <= 100
    turn.charge(Usage(1))
    assert all(4900 < store.ttl(key) <= 5000 for key in store.scan_iter("guard:{*"))


def test_a_new_run_clears_leftovers_and_refuses_turns_of_the_earlier_one(guard, store):
    old = start(guard).begin(1).next([read()] * 3)
    store.delete(STATE)
    run = start(guard)
    play(run, [read()])
    run.begin(2)
    before = dump(store)
    for call in (old.charge, old.end, old.next, old.finish):
        with pytest.raises(RunNotFound):
            call(usage=Usage(5))
    assert dump(store) == before
    assert (story(run), lane_of(run).no_progress, run.snapshot().turns) == (["started"], 0, 2)


@pytest.mark.parametrize("part", ["ledger", "turns", "events"])
def test_losing_another_key_refunds_nothing_and_reopens_nothing(guard, store, part):
    run = start(guard, max_tokens=10)
    turn = run.begin().next([read()], usage=Usage(6))
    store.delete(f"guard:{{r}}:{part}")
    turn = turn.next([fresh()], usage=Usage(3))
    verdict = stopped(turn.end, usage=Usage(2))
    store.delete(f"guard:{{r}}:{part}")
    assert (verdict.turns, verdict.tokens) == (3, 11)
    assert stopped(start(guard).begin, 1) == verdict


def test_runs_are_found_by_all_their_labels(guard):
    guard.start("both", labels={"team": "a", "env": "live"}).stop()
    guard.start("one", labels={"team": "a"})
    guard.start("none")

    def found(labels):
        return sorted(run.id for run in guard.runs(labels))

    assert found(None) == ["both", "none", "one"]
    assert found({"team": "a"}) == ["both", "one"]
    assert found({"team": "a", "env": "live"}) == ["both"]
    assert found({"team": "*"}) == []


def test_prefixes_keep_runs_apart(make_guard):
    guards = {prefix: make_guard(prefix=prefix) for prefix in ("app", "app*", "app:x", "[a]pp")}
    for prefix, guard in guards.items():
        guard.start("r", labels={"prefix": prefix})
    for prefix, guard in guards.items():
        assert [run.labels for run in guard.runs()] == [{"prefix": prefix}]
