"""A Celery app whose every task makes one model call of a stall, and leaves the next to another worker."""

import os
from importlib import import_module

from celery import Celery

from guard import RunStopped
from tests.integrations.frameworks.script import stall

URL = os.environ["TURNGUARD_URL"]
harness = import_module(os.environ["HARNESS"])
app = Celery(broker=URL)
os.environ["C_FORCE_ROOT"] = "1"  # CI may run as root, and pickle is only between our own processes
app.conf.update(task_serializer="pickle", accept_content=["pickle"])


@app.task(name="step", throws=(RunStopped,))
def step(thread=None, queues=("even", "odd")):
    thread = harness.Agent(URL, stall).step(thread, None if thread else "Go.").thread
    step.apply_async((thread, queues[::-1]), queue=queues[0])
