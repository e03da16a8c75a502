"""Configure the Celery app and the guard from the environment. Run `celery -A workers.app worker`."""

import os

from celery import Celery

from guard import Guard

URL = os.environ.get("TURNGUARD_URL") or "redis://localhost:6379"
FLEET = os.environ.get("FLEET_NAME") or "fleet"
LEASE = float(os.environ.get("FLEET_LEASE") or 30)

guard = Guard.from_url(URL)

app = Celery(FLEET, broker=os.environ.get("FLEET_BROKER_URL") or URL, include=["workers.agents"])
app.conf.update(
    worker_prefetch_multiplier=1,  # turns are long, so none should wait behind a busy worker
    broker_transport_options={
        "global_keyprefix": f"{FLEET}:",
        # A dead worker's messages come back after this long, where the default is an hour. So does
        # that of a slow turn, but its lease keeps the copy out.
        "visibility_timeout": 2 * LEASE,
        "unacked_restore_interval": 5,
        "unacked_restore_throttle": 1,
        "unacked_mutex_expire": 10,  # a worker that dies while restoring holds up the others for this long
    },
)
