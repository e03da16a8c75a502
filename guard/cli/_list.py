"""Define `turnguard list`."""

import heapq
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import click

from guard import Snapshot
from guard.admin import Summary
from guard.cli import _tables as tables
from guard.cli._budgets import LIVE, STATUSES, fullest, status
from guard.cli._session import Session, as_json, label_option, with_session
from guard.cli._words import plural

COLUMNS = (
    *(tables.RUN, tables.STATUS, tables.REASON, tables.TURNS, tables.TOKENS, tables.COST),
    *(tables.BUDGET, tables.WARNINGS, tables.IDLE, tables.LABELS),
)
ORDERS: dict[str, Callable[[Snapshot | Summary], Any]] = {
    "recent": lambda run: (-run.last_seen.timestamp(), run.id),
    "tokens": lambda run: (-run.tokens, run.id),
    "cost": lambda run: (-run.cost, run.id),
    "turns": lambda run: (-run.turns, run.id),
    "budget": lambda run: (-fullest(run).share, run.id),
    "elapsed": lambda run: (-run.elapsed, run.id),
    "id": lambda run: run.id,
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
    wanted, matches = {*statuses, *(LIVE if "live" in statuses else ())}, 0

    def matching(found: Iterator[Summary]) -> Iterator[Summary]:
        nonlocal matches
        # Progress would be drawn over rows that are printed as they come.
        for run in session.counting(found, "runs") if limit or sort or not session.out.is_terminal else found:
            if not wanted or status(run) in wanted:
                matches += 1
                yield run

    order = ORDERS[sort or "recent"]
    runs: Iterable[Snapshot]
    found = matching(session.summaries(labels, live=bool(wanted) and wanted <= {"live", *LIVE}))
    if limit:
        runs = map(Summary.snapshot, heapq.nsmallest(limit, found, order))
    else:
        runs = map(Summary.snapshot, found)
        runs = sorted(runs, key=order) if sort else runs
    sorted_by = (sort or "").upper()
    _print(session, iter(runs), [it._replace(need=9) if it.heading == sorted_by else it for it in COLUMNS])
    if not matches:
        session.tell(f"No runs match under the prefix {session.prefix!r}.")
    elif 0 < limit < matches:
        session.tell(f"{limit:,} of {plural(matches, 'run')}; --limit 0 gives all.")


def _print(session: Session, runs: Iterator[Snapshot], columns: list[tables.Column]) -> None:
    first = list(islice(runs, LONGEST_TABLE + 1))  # an error comes before any output
    everything = chain(first, runs)
    if session.as_json:
        stream = sys.stdout
        stream.write("[")
        stream.writelines(
            ("," if index else "") + "\n" + as_json(run) for index, run in enumerate(everything)
        )
        click.echo("\n]" if first else "]", stream)
    elif not session.out.is_terminal or len(first) > LONGEST_TABLE:
        tables.echo_separated(everything, columns)
    elif first:
        session.out.print(tables.fitted(first, columns, session.out.width))
