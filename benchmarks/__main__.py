"""`make bench`, or `python -m benchmarks PART...`. Run it on a quiet machine."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import command, fingerprints, shared, turn, wide
from benchmarks.timing import Rows, show
from tests.support.servers import RedisServer


def main(wanted: list[str]) -> None:
    with TemporaryDirectory() as name, RedisServer(Path(name) / "redis") as server:
        directory, url = Path(name), server.url
        os.environ["TURNGUARD_URL"] = url  # the Celery app reads it on import, here and in its worker
        parts: dict[str, Callable[[], Rows]] = {
            "turn": lambda: chain(
                turn.against_a_peer(url), turn.blocking(url), turn.contention(url), turn.memory(url)
            ),
            "shared": lambda: chain(
                shared.against_a_peer(url), shared.one_hot_counter(url, directory / "shards")
            ),
            "pricing": lambda: turn.pricing(url),
            "celery": lambda: import_module("benchmarks.celery_turn").measures(directory / "celery"),
            "fingerprints": fingerprints.sizes,
            "calls": lambda: wide.calls(url, directory / "cluster"),
            "frameworks": lambda: import_module("benchmarks.frameworks").histories(url),
            "conversation": lambda: import_module("benchmarks.conversation").two_calls(url),
            "command": command.times,
        }
        if runs := os.environ.get("RUNS"):  # a folder of recorded runs, as for benchmarks.detection
            parts["recorded"] = lambda: turn.on_recorded_results(url, Path(runs))
        if unknown := set(wanted) - parts.keys():
            sys.exit(f"no such part: {', '.join(unknown)}; there are {', '.join(parts)}")
        for part in wanted or parts:
            show(part, parts[part]())


main(sys.argv[1:])
