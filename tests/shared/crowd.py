"""Worker processes for the tests of shared budgets under load. CHAOS_FULL=1 gives those their full size."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

SEED = int(os.environ.get("CHAOS_SEED") or 1)
IS_FULL = os.environ.get("CHAOS_FULL") == "1"

forking = multiprocessing.get_context("fork")


def processes(count):
    return ProcessPoolExecutor(count, forking)


def show(request, **figures):
    """Print the figures of a full-size run, for docs/reference/guarantees.md."""
    if IS_FULL:
        print(f"\n{request.node.name}:", ", ".join(f"{name} {value:,}" for name, value in figures.items()))
