"""What the tests' workers load."""

import os

from tests.integrations.celery.site import Site

app = Site(os.environ["GUARD_URL"], os.environ["REDIS_BROKER_URL"], os.environ["RABBIT_URL"]).app
