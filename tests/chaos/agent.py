"""The scripted agent's task, which the producer and the workers each build."""

import os
import signal
import time
from random import Random
from threading import current_thread
from uuid import uuid4

from celery import Celery
from celery.exceptions import Reject

from guard import Guard, ToolResult, Usage
from guard.integrations.celery import End, Finish, Pause, TurnTask
from tests.chaos.plan import ASKS_AT, SCRIPTS, TOKEN_LIMIT

LEASE = 1.5
TIMEOUT = 0.5
RESEND_AFTER = 3


def build_task(guard_url, broker_url, record):
    app = Celery("chaos", broker=broker_url, set_as_current=False)
    app.conf.update(
        worker_prefetch_multiplier=2,
        worker_lost_wait=0.5,
        broker_transport_options={
            "visibility_timeout": 4,
            "unacked_restore_interval": 1,
            "unacked_restore_throttle": 1,
            "unacked_mutex_expire": 2,
        },
    )
    options = {"guard": Guard.from_url(guard_url, timeout=TIMEOUT), "lease": LEASE, "record": record}
    options["resend_after"] = RESEND_AFTER
    return app.task(body, name="agent", base=WatchedTask, bind=True, shared=False, lazy=False, **options)


class WatchedTask(TurnTask):
    """Follows each message from its publishing to its end, and strikes with the planned faults."""

    def apply_async(self, args, kwargs=None, **options):
        run_id, _, _, number = args[:4]
        message = uuid4().hex
        if current_thread().name == "turnguard-sweep":
            self.record.note(run_id, "sweeping", number=number)
        options["headers"] = {**(options.get("headers") or {}), "message": message}
        result = super().apply_async(args, kwargs, **options)
        self.record.note(run_id, "published", message=message)
        if self.request.id and number > self.request.args[3]:
            self.reach("published")
        return result

    def __call__(self, run_id, *args, **kwargs):
        message, is_requeued = self.request.headers["message"], False
        self.record.note(run_id, "delivered", message=message)
        self.reach("delivered")
        try:
            super().__call__(run_id, *args, **kwargs)
        except Reject as rejection:
            is_requeued = rejection.requeue
            raise
        finally:
            if not is_requeued:
                self.record.note(run_id, "handled", message=message)

    def reach(self, point):
        run_id, _, _, number, _, faults = self.request.args
        for index, (action, planned, earliest) in enumerate(faults):
            if planned == point and number >= earliest and self.record.claim(f"{run_id}.{index}"):
                self.strike(action, point)

    def strike(self, action, point):
        self.record.note(self.request.args[0], "fault", action=action, point=point)
        if action == "duplicate":
            self.signature_from_request().apply_async(retry_policy={"max_retries": None})
        elif action == "worker kill":
            os.killpg(os.getpgrp(), signal.SIGKILL)  # each worker of a `Fleet` leads a group of its own
        else:
            os.kill(os.getpid(), signal.SIGKILL)


def attempt_name(turn):
    return f"{turn.number}.{turn.attempt}"


def body(task, turn, name, faults):
    seen = {"number": turn.number, "checkpoint": turn.checkpoint, "reminder": turn.reminder}
    advice = [item.kind for item in turn.advice]
    task.record.note(turn.run_id, "attempt", attempt=attempt_name(turn), advice=advice, **seen)
    task.reach("begun")
    if name == "poison":
        task.strike("poison", "begun")
    random = Random(f"{turn.run_id} {attempt_name(turn)}")
    time.sleep(random.uniform(0, 0.04))
    # Large and all different, so that a total tells which reports are in it.
    model, tools = (random.randrange(10**6, 10**7) for _ in range(2))
    is_last = turn.number == SCRIPTS[name].turns
    task.reach("billed")
    turn.charge(Usage(input_tokens=model + TOKEN_LIMIT * (name == "spends" and is_last)))
    ending = {"usage": Usage(output_tokens=tools), "checkpoint": attempt_name(turn)}
    if is_last and SCRIPTS[name].verdict == "completed":
        return Finish(**ending)
    if name == "asks" and turn.number == ASKS_AT:
        return Pause(**ending)
    if name == "denied":
        return End([ToolResult("write", turn.number, "no", error="policy_denied")], **ending)
    path = "the same" if name == "loops" or (name == "recovers" and turn.number <= 3) else turn.number
    return End([ToolResult("read", path, "text")], **ending)
