"""Share six agent runs among Celery workers, through the guard."""

import argparse
import os
import secrets
import signal
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

from redis import Redis, RedisError

from guard import Guard, GuardError
from workers.demo.processes import embedded_store, workers
lazy from workers.demo.scenes import play  # the app reads the environment as it is imported


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m workers.demo", description=__doc__)
    parser.add_argument(
        "url",
        nargs="?",
        default=os.environ.get("TURNGUARD_URL"),
        help="a redis:// or rediss:// URL (default: TURNGUARD_URL, or else an embedded store)",
    )
    parser.add_argument(
        "--no-workers", action="store_true", help="use the fleet that is running on that Redis"
    )
    options, extra = parser.parse_known_args()
    if extra:  # argparse would quote them, and one may hold a password
        parser.error("give at most a URL and --no-workers")
    if options.url and not options.url.startswith(("redis://", "rediss://")):
        parser.error("the URL must start with redis:// or rediss://, as it is the broker's too")
    if options.no_workers and not options.url:
        parser.error("--no-workers needs the URL of the fleet's Redis")

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    try:
        show(options.url, own_workers=not options.no_workers)
    except (GuardError, RedisError, RuntimeError, TimeoutError, ValueError) as error:
        sys.exit(f"The demo failed: {error}")


def show(given_url: str | None, own_workers: bool) -> None:
    with ExitStack() as stack:
        url = os.environ["TURNGUARD_URL"] = given_url or stack.enter_context(embedded_store())
        Guard.from_url(url)  # refuses a bad URL without quoting it, as redis-py would
        client = stack.enter_context(Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5))
        client.ping()
        address = urlsplit(url).netloc.rpartition("@")[2]
        print(f"Store:   {'Redis' if given_url else 'embedded'}, at {address}")
        print("Model:   scripted; no LLM is called", flush=True)
        if own_workers:
            # A name of its own keeps the demo apart from any fleet on the same Redis.
            fleet = os.environ["FLEET_NAME"] = f"demo-{secrets.token_hex(4)}"
            os.environ["FLEET_BROKER_URL"] = url
            stack.callback(_delete_keys, client, fleet)
            print("Workers:", ", ".join(stack.enter_context(workers(3))))

        play()


def _delete_keys(client: Redis, fleet: str) -> None:
    for pattern in (f"{fleet}:*", f"guard:budget:{{guard}}:{fleet}/*"):
        for key in client.scan_iter(pattern, count=1000):
            client.delete(key)


if __name__ == "__main__":
    main()
