"""Define `turnguard sweep`."""

import time

import click

from guard import GuardUnavailable
from guard.cli._session import Session, with_session
from guard.cli._words import plural, printable


@click.command()
@click.option("--every", type=click.FloatRange(0.1, 86_400), metavar="SECONDS", help="Go on sweeping.")
@with_session
def sweep(session: Session, every: float | None) -> None:
    """Give each run that is past its time its verdict, and print its id.

    Celery workers with a TurnTask do this by themselves, and only they publish lost messages again.

    \b
    Example:
      turnguard sweep --every 30
    """
    if every is None:
        session.tell(f"{plural(_sweep_once(session, is_last=True), 'run')} ended.")
        return
    while True:
        try:
            _sweep_once(session, is_last=False)
        except GuardUnavailable as error:
            session.tell(f"{error}; still trying")
        time.sleep(every)


def _sweep_once(session: Session, *, is_last: bool) -> int:
    ids = session.guard.sweep()
    if session.as_json:
        if ids or is_last:
            session.emit(ids)
    else:
        for id in ids:
            click.echo(printable(id))
    return len(ids)
