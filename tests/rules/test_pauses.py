"""The run's clock stands while a person is waited for."""

from datetime import timedelta

from tests.support.turns import pass_time, play, read, start, stopped, story

DAY = 24 * 3600


def minutes(run):
    return run.snapshot().elapsed // timedelta(minutes=1)


def days_to_live(store):
    return {round(store.ttl(key) / DAY) for key in store.scan_iter("guard:{*")}


def test_paused_time_is_not_counted(guard, store):
    run = start(guard, max_wall_time=3600)
    for spent in (20, 40):
        pass_time(store, 1200)
        run.pause()
        pass_time(store, DAY)
        assert minutes(run) == spent
        run.resume()
        assert minutes(run) == spent
    pass_time(store, 1201)
    assert stopped(run.begin).reason == "wall_time"


def test_pausing_or_resuming_twice_is_the_same_as_once(guard, store):
    run = start(guard)
    run.pause()
    pass_time(store, DAY)
    run.pause()
    run.resume()
    run.resume()
    assert (minutes(run), story(run)) == (0, ["started", "paused", "resumed"])


def test_only_a_new_turn_in_the_paused_lane_resumes(guard):
    run = start(guard)
    run.begin(1, lane="sub")
    run.pause("sub")
    run.begin()
    run.begin(1, lane="sub").end()
    assert run.snapshot().paused
    run.begin(lane="sub")
    assert (run.snapshot().paused, story(run)) == (False, ["started", "paused", "resumed"])


def test_a_lane_that_finishes_waits_no_longer(guard):
    run = start(guard)
    first, second = run.begin(lane="a"), run.begin(lane="b")
    run.pause("a")
    second.pause(text="Done.")
    first.finish()
    assert run.snapshot().paused
    second.finish()
    assert (run.snapshot().paused, story(run)) == (False, ["started", "paused", "paused", "resumed"])


def test_the_clock_stands_until_every_paused_lane_has_begun_a_turn(guard):
    run = start(guard)
    run.pause("a")
    run.pause("b")
    run.begin(lane="a")
    assert run.snapshot().paused
    run.begin(lane="b")
    assert not run.snapshot().paused


def test_every_key_lives_30_days_while_paused(guard, store):
    run = start(guard)
    play(run, [read()])
    assert days_to_live(store) == {1}
    run.pause()
    play(run, [read()], "sub")
    assert days_to_live(store) == {30}
    run.resume()
    assert days_to_live(store) == {1}


def test_a_pause_never_shortens_the_ttl(guard, store):
    start(guard, ttl=90 * DAY).pause()
    assert days_to_live(store) == {90}


def test_a_verdict_ends_the_pause(guard, store):
    run = start(guard)
    run.pause()
    pass_time(store, DAY)
    assert run.stop().elapsed < timedelta(minutes=1)
    assert (run.snapshot().paused, days_to_live(store)) == (False, {1})


def test_a_pause_is_judged_only_by_its_answer(guard):
    run = start(guard)
    for _ in range(20):
        run.begin().pause()
    for _ in range(16):
        run.begin().pause(text="Done.")
    verdict = stopped(lambda: run.begin().pause(text="Done."))
    assert (verdict.reason, verdict.count, verdict.turns) == ("nothing_new", 16, 37)


def test_main_may_repeat_an_answer_while_another_lane_has_news(guard):
    run = start(guard)
    for n in range(20):
        run.begin(lane="sub").end([read(n)])
        run.begin().pause(text="Still working.")
    assert run.snapshot().lanes["main"].nothing_new == 0


def test_each_new_answer_that_main_pauses_on_is_news_to_a_reviewer(guard):
    run = start(guard)
    for n in range(20):
        run.begin().pause(text=f"Draft {n}")
        run.begin(lane="reviewer").finish(text="Approved.")
    assert run.snapshot().lanes["reviewer"].nothing_new == 0
