"""The tasks under test, with their guard and their broker. Workers and tests each build the same ones."""

import json
import os
import signal
import sys
import time
from asyncio import CancelledError
from contextlib import contextmanager, suppress
from datetime import timedelta
from unittest.mock import patch

import redis
from celery import Celery
from celery.exceptions import Ignore
from kombu.exceptions import OperationalError
from pydantic import BaseModel

from guard import BudgetSpent, Conversation, Guard, ToolResult, TurnBusy, Usage
from guard.integrations.celery import End, Finish, GuardedTask, Pause, TurnTask
from tests.support.servers import wait_until

LEASE = 2
RESEND_AFTER = 0.4
USAGE = Usage(input_tokens=10)


class Site:
    def __init__(self, guard_url, broker_url, rabbit_url=None):
        self.guard = Guard.from_url(guard_url, timeout=0.5)
        self.notes = redis.Redis.from_url(broker_url, decode_responses=True)
        self.app = Celery("site", broker=rabbit_url or broker_url, backend=broker_url, set_as_current=False)
        if rabbit_url:
            self.app.conf.update(task_default_queue_type="quorum", task_default_exchange_type="topic")
        self.app.conf.worker_lost_wait = 0.2
        self.app.conf.broker_transport_options = {
            "visibility_timeout": 3,
            "unacked_restore_interval": 1,
            "unacked_restore_throttle": 1,
            "unacked_mutex_expire": 2,
        }
        options = {"base": TurnTask, "bind": True, "guard": self.guard, "lease": LEASE, "site": self}
        swept = {**options, "resend_after": RESEND_AFTER, "shared": False}
        options["resend_after"] = 600  # so that no sweep covers for the protocol
        retrying = {
            "autoretry_for": (Exception,),
            "default_retry_delay": 0,
            "max_retries": 2,
            "shared": False,
        }
        self.plain = self.app.task(body, name="plain", shared=False, **options)
        self.long_leased = self.app.task(body, name="long_leased", shared=False, **{**options, "lease": 600})
        self.chatting = self.app.task(chatting, name="chatting", shared=False, **options)
        self.limited = self.app.task(body, name="limited", shared=False, time_limit=1, **options)
        self.reserving = self.app.task(body, name="reserving", shared=False, reserve=USAGE, **options)
        self.retrying = self.app.task(body, name="retrying", ignore_result=False, **options, **retrying)
        self.brittle = self.app.task(
            body, name="brittle", patience=0, **{**options, "base": BrittleTask}, **retrying
        )
        self.unstored = self.app.task(body, name="unstored", **{**swept, "resend_after": None})
        self.swept = self.app.task(body, name="swept", **{**swept, "base": LossyTask})
        self.typed = self.app.task(typed, name="typed", pydantic=True, **swept)
        guarded = {"base": GuardedTask, "bind": True, "site": self, **retrying}
        self.ordinary = self.app.task(ordinary, name="ordinary", **guarded)
        waiting = {**guarded, "max_retries": None, "default_retry_delay": 0.1}
        self.patient = self.app.task(ordinary, name="patient", **{**waiting, "autoretry_for": (BudgetSpent,)})
        self.scheduling = self.app.task(scheduling, name="scheduling", **waiting)
        self.looping = self.app.task(
            loop, name="looping", acks_late=True, reject_on_worker_lost=True, **guarded
        )
        self.continuing = self.app.task(loop, name="continuing", new_context_on_retry=False, **guarded)

    def bodies(self, run):
        """What each body that ran was given, in order."""
        return list(map(json.loads, self.notes.lrange(f"bodies:{run.id}", 0, -1)))

    def attempts(self, run):
        return [(seen["number"], seen["attempt"]) for seen in self.bodies(run)]

    def reach(self, run, number):
        wait_until(lambda: (number, 1) in self.attempts(run), f"turn {number}", 60)

    def republished(self, run):
        return [event.turn for event in run.events() if event.kind == "republished"]

    def assert_completed(self, started, turns, tokens, retries=0):
        assert str(started.wait(90)) == "completed"
        wait_until(self.is_idle, "every message to be acknowledged", 60)
        snapshot = started.run.snapshot()
        assert (snapshot.turns, snapshot.tokens, snapshot.provider_retries) == (turns, tokens, retries)

    @contextmanager
    def losing_messages(self):
        with patch.object(self.app, "send_task"):
            yield

    def open_gate(self, run):
        self.notes.set(f"gate:{run.id}", 1)

    def try_begin(self, run, number):
        with suppress(TurnBusy):
            return run.begin(number)

    def is_idle(self):
        queued, unacknowledged = self.notes.pipeline().llen("celery").hlen("unacked").execute()
        return not (queued or unacknowledged)


class LossyTask(TurnTask):
    """The message that follows a body with the fault "lose" never arrives."""

    def apply_async(self, *args, **options):
        if not self.request.get("loses"):
            return super().apply_async(*args, **options)
        return None


class BrittleTask(TurnTask):
    """Its workers fail to publish each message the first time, or die once they have."""

    def apply_async(self, args, kwargs=None, **options):
        is_first = self.request.id and self.site.notes.set(
            f"sent:{args}:{options.get('retries')}", 1, nx=True
        )
        if is_first and kwargs["publishing"] == "fails":
            raise OperationalError("the broker is away")
        result = super().apply_async(args, kwargs, **options)
        if is_first:
            os.kill(os.getpid(), signal.SIGKILL)
        return result


def body(task, turn, turns, faults=None, publishing=None):
    """`faults` says what happens in an attempt, by "NUMBER.ATTEMPT", or by "NUMBER" in each of them."""
    seen = {name: getattr(turn, name) for name in ("lane", "number", "attempt", "checkpoint", "reminder")}
    seen |= {"retries": task.request.retries, "worker": task.request.hostname, "pid": os.getpid()}
    task.site.notes.rpush(f"bodies:{turn.run_id}", json.dumps(seen))
    name = checkpoint = f"{turn.number}.{turn.attempt}"
    faults, delay = faults or {}, 0
    for fault in faults.get(name, faults.get(str(turn.number), "")).split():
        match fault:
            case "gate":
                wait_until(lambda: task.site.notes.get(f"gate:{turn.run_id}"), "the gate", seconds=60)
            case "charge":
                turn.charge(USAGE)
            case "begin-sub-agent":
                task.site.guard.run(turn.run_id).begin(lane="sub")
            case "release":
                turn.release()
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raise":
                raise KeyError("sk-secret")
            case "retry":
                raise task.retry(countdown=0)
            case "retry-soon":
                raise task.retry(countdown=0.3)
            case "retry-at":
                raise task.retry(eta=task.app.now() + timedelta(seconds=0.3))
            case "cancel":
                raise CancelledError
            case "exit":
                sys.exit(1)
            case "delay":
                delay = 0.3
            case "delay-briefly":
                delay = 0.02
            case "thank":
                return Finish(text="Thanks.")
            case "bad-text":
                return Finish(text=b"Thanks.", usage=USAGE)
            case "delay-long":
                delay, task.request.loses = 600, True
            case "retry-late":
                task.request.loses = True
                raise task.retry(countdown=600)
            case "lose":
                task.request.loses = True
            case "pause":
                return Pause(usage=USAGE, checkpoint=checkpoint)
            case "retry-and-lose":
                raise task.retry(args=(2, {"1.2": "lose"}), countdown=0)
            case "retry-as-last":
                raise task.retry(args=(turn.number,), countdown=0)
            case "ignore":
                raise Ignore
            case "no-ending":
                return None
            case "long-checkpoint":
                checkpoint = "x" * 2000
            case seconds:
                time.sleep(float(seconds))
    if turn.number == turns:
        return Finish(usage=USAGE, checkpoint=checkpoint)
    evidence = turn.number if turns else "always the same"
    return End([ToolResult("read", evidence, evidence)], usage=USAGE, checkpoint=checkpoint, delay=delay)


class Order(BaseModel):
    turns: int


def typed(task, turn, first: Order, *, second: Order):
    return body(task, turn, first.turns + second.turns)


def loop(task, run_id, fault):
    """Reads twelve files, and the first time fails before it answers."""
    turn = task.site.guard.run(run_id).begin()
    for path in range(12):
        turn = turn.next([ToolResult("read", path, path)])
    if task.site.notes.set(f"failed:{run_id}", 1, nx=True):
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        raise KeyError
    turn.finish()


def ordinary(task, run_id, lane="main"):
    task.site.notes.rpush(f"bodies:{run_id}", json.dumps({"retries": task.request.retries}))
    turn = task.site.guard.run(run_id).begin(lane=lane)
    turn.end([ToolResult("read", turn.number, "text")], usage=USAGE)
    return run_id


def scheduling(task, run_id):
    try:
        return ordinary(task, run_id)
    except BudgetSpent:
        raise task.retry(eta=task.app.now() + timedelta(seconds=0.1)) from None


def chatting(task, turn, calls):
    """A model that makes the same call so many times, and then answers. Each checkpoint names a history."""
    notes, chat = task.site.notes, Conversation(turn)
    messages = json.loads(notes.get(turn.checkpoint)) if turn.checkpoint else ["Go."]
    chat.before(messages)
    call = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
    reply = {"output": [call] * (turn.number <= calls), "usage": {"input_tokens": 9, "output_tokens": 1}}
    if not chat.after(reply):
        messages += [call, {"type": "function_call_output", "call_id": "a", "output": "the same"}]
    notes.set(key := f"history:{turn.run_id}:{turn.number}", json.dumps(messages))
    return chat.ending(messages, checkpoint=key)
