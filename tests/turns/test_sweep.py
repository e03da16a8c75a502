"""The sweep and its index."""

import multiprocessing
import time

from guard import Guard, Policy, admin
from tests.support.turns import start, story

INDEX = "guard:index"
BRIEF = Policy(max_wall_time=0.001)


def indexed(store):
    return sorted(entry.partition(" ")[2] for entry in store.zrange(INDEX, 0, -1))


def make_due(store, ms_ago=1):
    now_ms = store.time()[0] * 1000
    store.zadd(INDEX, dict.fromkeys(store.zrange(INDEX, 0, -1), now_ms - ms_ago))


def test_a_run_past_its_time_gets_its_verdict_once(make_guard, store):
    heard = []
    guard = make_guard(on_event=heard.append)
    late, live = guard.start("late one", BRIEF), guard.start("live")
    guard.start("shadowed", Policy(max_wall_time=0.001, shadow=True))
    time.sleep(0.01)
    assert (guard.sweep(), guard.sweep()) == (["late one"], [])
    assert story(late, "terminated") == ["terminated/wall_time"]
    assert [event.details["swept"] for event in heard if event.kind == "terminated"] == [True]
    assert live.snapshot().verdict is None
    assert guard.run("shadowed").snapshot().shadow_verdict.reason == "wall_time"
    assert indexed(store) == ["live", "shadowed"]


def test_an_extended_or_paused_run_is_left_alone_and_its_keys_are_not_renewed(guard, store):
    run = start(guard, max_wall_time=5)
    run.extend(max_wall_time=600)
    guard.start("paused", Policy(max_wall_time=5)).pause()
    store.pexpire("guard:{r}:state", 5000)
    seen = run.snapshot().last_seen
    make_due(store)
    assert guard.sweep() == []
    assert (run.snapshot().last_seen, indexed(store)) == (seen, ["paused", "r"])
    assert store.pttl("guard:{r}:state") <= 5000


def test_the_index_holds_live_runs_only(guard, store):
    for id in ("finished", "stopped", "expired", "live", "live"):
        guard.start(id)
    guard.run("finished").begin().finish()
    guard.run("stopped").stop()
    assert indexed(store) == ["expired", "live"]
    store.delete("guard:{expired}:state")
    guard.start("expired")
    make_due(store)
    guard.sweep()
    assert indexed(store) == ["expired", "live"]


def test_where_nobody_sweeps_new_runs_clear_out_expired_ones(guard, store):
    for id in ("a", "b", "c", "kept"):
        guard.start(id)
    store.delete(*(f"guard:{{{id}}}:state" for id in "abc"))
    make_due(store, 2 * 3600 * 1000)
    guard.start("x")
    guard.start("y")
    assert indexed(store) == ["kept", "x", "y"]


def test_a_run_that_cannot_be_swept_holds_up_no_other(guard, store, caplog):
    for id in "ab":
        guard.start(id, BRIEF)
    store.hset("guard:{a}:state", "format", 99)
    time.sleep(0.01)
    assert guard.sweep() == ["b"]
    assert indexed(store) == ["a"]
    assert "upgrade" in caplog.text


def sweep_into(url, found):
    found.put(Guard.from_url(url, timeout=20).sweep())


def test_many_processes_end_each_run_once(server):
    context = multiprocessing.get_context("fork")
    with Guard.from_url(server.url) as guard:
        ids = [guard.start(f"r{number}", BRIEF).id for number in range(450)]
        time.sleep(0.01)
        found = context.Queue()
        sweepers = [context.Process(target=sweep_into, args=(server.url, found)) for _ in range(4)]
        for sweeper in sweepers:
            sweeper.start()
        assert sorted(id for _ in sweepers for id in found.get(timeout=60)) == sorted(ids)
        for sweeper in sweepers:
            sweeper.join()
        assert list(admin.keys_without_ttl(guard)) == []
