"""What the workers load: the agent, and taps on the guard's public calls that note what goes in and out."""

import os
from contextlib import contextmanager
from pathlib import Path

from guard import Run, RunStopped, Turn, TurnBusy, TurnDone, Verdict
from tests.chaos.agent import attempt_name, build_task
from tests.chaos.record import Record

record = Record(Path(os.environ["RECORD"]))
task = build_task(os.environ["GUARD_URL"], os.environ["BROKER_URL"], record)
app = task.app


def tell(run_id, verdict):
    record.note(run_id, "told", verdict=verdict.model_dump(mode="json"))
    task.reach("told")


@contextmanager
def hearing(run_id):
    try:
        yield
    except RunStopped as stop:
        tell(run_id, stop.verdict)
        raise
    except (TurnBusy, TurnDone) as refusal:
        record.note(run_id, type(refusal).__name__)
        raise


def tap_run(name, after=None):
    call = getattr(Run, name)

    def tapped(run, *args, **options):
        with hearing(run.id):
            result = call(run, *args, **options)
        task.reach(after)
        return result

    setattr(Run, name, tapped)


def tap_report(name, before, after):
    call = getattr(Turn, name)

    def tapped(turn, *args, **options):
        attempt, closes = attempt_name(turn), name != "charge"
        usage = options["usage"] if closes else args[0]
        task.reach(before)
        record.note(turn.run_id, "sent", attempt=attempt, tokens=usage.tokens, closes=closes)
        with hearing(turn.run_id):
            try:
                answer = call(turn, *args, **options)
            except RunStopped, TurnDone:  # these charge too
                record.note(turn.run_id, "answered", attempt=attempt, won=False)
                raise
        task.reach(after)  # before it is noted: to the judge, this death is one with the reply on its way
        record.note(turn.run_id, "answered", attempt=attempt, won=closes)
        if isinstance(answer, Verdict):
            tell(turn.run_id, answer)
        return answer

    setattr(Turn, name, tapped)


tap_run("begin")
tap_run("hand_off", "handed_off")
tap_report("charge", None, "charged")
tap_report("end", "ending", "ended")
tap_report("pause", "ending", "ended")
tap_report("finish", "ending", "ended")
