"""Define `turnguard list`."""

import heapq
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import click
from pydantic_core import to_json

from guard import GuardError, GuardUnavailable, RunNotFound, admin
from guard.admin import Outline, Summary
from guard.cli import _tables as tables
from guard.cli._budgets import LIVE, STATUSES, fullest, status
from guard.cli._session import Session, label_option, with_session
from guard.cli._words import plural

COLUMNS = (
    *(tables.RUN, tables.STATUS, tables.REASON, tables.TURNS, tables.TOKENS, tables.COST),
    *(tables.BUDGET, tables.WARNINGS, tables.IDLE, tables.LABELS),
)
OUTLINE_ORDERS: dict[str, Callable[[Outline], Any]] = {
    "recent": lambda run: (-run.last_seen.timestamp(), run.id),
    "tokens": lambda run: (-run.tokens, run.id),
    "cost": lambda run: (-run.cost, run.id),
    "turns": lambda run: (-run.turns, run.id),
    "id": lambda run: run.id,
}
ORDERS: dict[str, Callable[[Summary], Any]] = {
    **OUTLINE_ORDERS,
    "budget": lambda run: (-fullest(run).share, run.id),
    "elapsed": lambda run: (-run.elapsed, run.id),
}
LONGEST_TABLE = 2000


@click.command("list")
@label_option
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(["live", *STATUSES], case_sensitive=False),
    metavar="STATUS",
    help=f"Only runs that are {', '.join(STATUSES)}, or live (the first four). Repeat it to allow several.",
)
@click.option(
    "--sort", type=click.Choice(list(ORDERS), case_sensitive=False), help="Highest first. [default: recent]"
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=50,
    show_default=True,
    help="0 gives all, as they are found unless --sort is given.",
)
@with_session
def list_runs(
    session: Session, labels: dict[str, str], statuses: tuple[str, ...], sort: str | None, limit: int
) -> None:
    """List runs, with their budget use, warnings and verdict.

    A waiting run has been refused by the shared budget under REASON. An overdue one is past its time, and
    no worker has called since. BUDGET is the fullest of the run's own.

    \b
    Example:
      turnguard list --label tenant=acme --status live --sort cost
    """
    wanted = {*statuses, *(LIVE if "live" in statuses else ())} - {"live"}
    by, matches = sort or "recent", 0

    def matching[T](found: Iterator[T], status_of: Callable[[T], str | None]) -> Iterator[T]:
        nonlocal matches
        # Progress would be drawn over rows that are printed as they come.
        for run in session.counting(found, "runs") if limit or sort or not session.out.is_terminal else found:
            if not wanted or status_of(run) in wanted:
                matches += 1
                yield run

    runs: Iterable[Summary]
    if 0 < limit <= LONGEST_TABLE and by in OUTLINE_ORDERS and wanted.isdisjoint(LIVE):
        outlines = matching(session.outlines(labels), lambda run: run.outcome)
        runs = _read_whole(session, heapq.nsmallest(limit, outlines, OUTLINE_ORDERS[by]))
    else:
        runs = matching(session.summaries(labels, live=bool(wanted) and wanted <= set(LIVE)), status)
    if limit or sort:
        runs = heapq.nsmallest(limit, runs, ORDERS[by]) if limit else sorted(runs, key=ORDERS[by])
    sorted_by = (sort or "").upper()
    _print(session, iter(runs), [it._replace(need=9) if it.heading == sorted_by else it for it in COLUMNS])
    if not matches:
        session.tell(f"No runs match under the prefix {session.prefix!r}.")
    elif 0 < limit < matches:
        session.tell(f"{limit:,} of {plural(matches, 'run')}; --limit 0 gives all.")


def _read_whole(session: Session, outlines: Iterable[Outline]) -> Iterator[Summary]:
    for outline in outlines:
        try:
            yield admin.summary(session.guard.run(outline.id, epoch=outline.epoch))
        except RunNotFound:  # it has expired since
            pass
        except GuardUnavailable:  # one timeout is enough
            raise
        except GuardError as error:
            session.failures[outline.id] = error


def _print(session: Session, runs: Iterator[Summary], columns: list[tables.Column]) -> None:
    first = list(islice(runs, LONGEST_TABLE + 1))  # an error comes before any output
    everything = chain(first, runs)
    if session.as_json:
        stream = sys.stdout
        stream.write("[")
        for index, run in enumerate(everything):
            stream.write((",\n" if index else "\n") + to_json(run.snapshot(), ensure_ascii=True).decode())
        click.echo("\n]" if first else "]", stream)
    elif not session.out.is_terminal or len(first) > LONGEST_TABLE:
        tables.echo_separated(everything, columns)
    elif first:
        session.out.print(tables.fitted(first, columns, session.out.width))
