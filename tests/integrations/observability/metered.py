"""A Celery app whose children each end one run."""

import os

from celery import Celery
from celery.signals import worker_ready

from guard import Guard, Usage
from guard.integrations.prometheus import Metrics

metrics = Metrics()
guard = Guard.from_url(os.environ["TURNGUARD_URL"], on_event=metrics)
app = Celery(broker=os.environ["TURNGUARD_URL"])
worker_ready.connect(lambda **_: metrics.serve(int(os.environ["METRICS_PORT"])), weak=False)


@app.task(name="complete")
def complete(run_id):
    guard.start(run_id).begin().finish(usage=Usage(100))
