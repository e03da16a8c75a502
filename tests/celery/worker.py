"""What the tests' workers load."""

import os

from tests.celery.site import Site

app = Site(os.environ["GUARD_URL"], os.environ["BROKER_URL"]).app
