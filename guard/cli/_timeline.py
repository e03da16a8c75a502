"""Define `turnguard events` and `turnguard watch`."""

import time

import click
lazy from rich.text import Text

from guard import Event, EventKind, GuardUnavailable, admin
from guard.cli._session import Session, label_option, with_session
from guard.cli._words import clock, happening, pairs, printable

POLL_SECONDS = 0.5


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--follow", "-f", is_flag=True, help="Go on until the run has its verdict.")
@with_session
def events(session: Session, run_id: str, follow: bool) -> None:
    """Print a run's timeline, with the worker behind each event.

    The beginning of an id will do, if only one run has it. With --json, each line is one event.

    \b
    Example:
      turnguard events ticket-42 --follow
    """
    snapshot, printed, is_away = session.find(run_id), 0, False
    run = session.guard.run(snapshot.id, epoch=snapshot.epoch)
    while True:
        try:
            for event in run.events():
                if event.sequence > printed:
                    _print(session, event, _place(event))
                    printed = event.sequence
            # The verdict was read before the events, so they were all there.
            if snapshot.verdict or not follow:
                return
            time.sleep(POLL_SECONDS)
            snapshot, is_away = run.snapshot(), False
        except GuardUnavailable as error:
            if not follow:
                raise
            if not is_away:
                session.tell(f"{error}; still trying")
            is_away = True


@click.command()
@label_option
@with_session
def watch(session: Session, labels: dict[str, str]) -> None:
    """Print the warnings and verdicts of all runs as they happen.

    With --json, each line is one event.

    \b
    Example:
      turnguard watch --label tenant=acme
    """
    for event in admin.watch(session.guard, session.tell):
        if labels.items() <= event.labels.items():
            _print(session, event, event.run_id, pairs(event.labels))


def _place(event: Event) -> str:
    return " ".join(str(part) for part in (event.lane, event.turn) if part)


def _print(session: Session, event: Event, place: str, labels: str | None = None) -> None:
    if session.as_json:
        session.emit(event)
        return
    what, place, worker = map(printable, (happening(event), place, event.worker))
    if not session.out.is_terminal:
        cells = [clock(event.at), place, event.kind, what, worker]
        if labels is not None:
            cells.append(printable(labels))
        click.echo("\t".join(cell or "-" for cell in cells))
        return
    is_stop = event.kind == EventKind.TERMINATED and event.details["outcome"] != "completed"
    colour = "red" if is_stop else "yellow" if event.kind == EventKind.WARNING else ""
    line = Text.assemble((clock(event.at), "dim"), f"  {place:<10}  ", (f"{event.kind:<10}", colour))
    parts = [line, Text(what), Text(printable(labels or ""), "cyan"), Text(f"by {worker}", "dim")]
    session.out.print(Text("  ").join(filter(None, parts)), soft_wrap=True)
