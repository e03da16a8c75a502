"""Define the commands that change a run. Each is recorded as an event, with who gave it."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from typing import Any

import click

from guard import GuardError, Run, RunNotFound, Verdict, admin
from guard.admin import BUDGETS, EXTENDABLE, Unit
from guard.cli._session import Decorated, Exit, Session, label_option, with_session
from guard.cli._words import pairs, plural, printable, sentence

PREVIEW = 10

lane_option = click.option("--lane", default="main", show_default=True)


def as_operator(command: Decorated) -> Decorated:
    @click.option("--by", metavar="NAME", help="Who gives the order. [default: user@host]")
    @with_session
    @wraps(command)
    def run(session: Session, by: str | None, **options: Any) -> None:
        session.operator = by
        try:
            command(session, **options)
        except RunNotFound as error:
            # `show` takes the beginning of an id, so whoever has just used it would think the run was gone.
            with suppress(GuardError):
                if ids := admin.ids(session.guard, error.run_id):
                    hint = f"an order needs the whole id, such as {ids[0]!r}"
                    session.fail(Exit.NOT_FOUND, f"no run has the id {error.run_id!r}; {hint}")
            raise

    return run


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@label_option
@click.option("--note", default="", help="Why, for whoever looks later.")
@click.option("--dry-run", is_flag=True, help="Only name the runs that would be stopped.")
@click.option("--yes", "-y", is_flag=True, help="Stop by label without asking.")
@as_operator
def stop(
    session: Session, run_id: str | None, labels: dict[str, str], note: str, dry_run: bool, yes: bool
) -> None:
    """Stop a run, or every live run with a label. It can't be undone.

    Runs that start afterwards are not stopped.

    \b
    Example:
      turnguard stop ticket-42 --note "looping on the billing API"
      turnguard stop --label tenant=acme --dry-run
    """
    if (run_id is None) == (not labels):
        raise click.UsageError("give either RUN or --label")
    if run_id is None:
        runs = [run for run in session.counting(session.outlines(labels), "runs") if not run.outcome]
        runs.sort(key=lambda run: run.id)
        if not runs:
            session.tell(f"No live run has {pairs(labels)}.")
        elif not (yes or dry_run):
            _confirm(session, [run.id for run in runs], labels)
    else:
        runs = [admin.summary(session.guard.run(run_id))]

    def stop_one(run: admin.Outline) -> Verdict | None:
        if isinstance(run, admin.Summary) and run.verdict:
            return run.verdict
        try:
            return None if dry_run else session.guard.run(run.id, epoch=run.epoch).stop(note)
        except RunNotFound:  # it has expired since
            return None
        except GuardError as error:
            session.failures[run.id] = error
            return None

    # All are stopped before any is printed, so that neither a fault nor a closed pipe spares the rest.
    with ThreadPoolExecutor(64) as threads:
        verdicts = list(session.counting(threads.map(stop_one, runs), "verdicts"))
    done = [(run, verdict) for run, verdict in zip(runs, verdicts, strict=True) if verdict or dry_run]
    if session.as_json:
        session.emit([{"id": run.id, "verdict": verdict} for run, verdict in done])
        return
    for run, verdict in done:
        earlier = "Had ended already. " if run.outcome else ""
        result = sentence(verdict) if verdict else "Would be stopped."
        click.echo(printable(f"{run.id}: {earlier}{result}"))


def _confirm(session: Session, ids: list[str], labels: dict[str, str]) -> None:
    question = printable(f"{plural(len(ids), 'live run')} with {pairs(labels)}")
    if not sys.stdin.isatty():
        session.fail(Exit.PROBLEMS, f"stopping {question} needs --yes; --dry-run names them")
    for id in ids[:PREVIEW]:
        session.tell(f"  {id}")
    if len(ids) > PREVIEW:
        session.tell(f"  and {len(ids) - PREVIEW:,} more")
    click.confirm(f"Stop {question}?", abort=True, err=True)


def _change(session: Session, run_id: str, change: Callable[[Run], None], done: str) -> None:
    run = session.guard.run(run_id)
    change(run)
    if session.as_json:
        session.emit(run.snapshot())
    else:
        click.echo(printable(f"{run_id}: {done}"))


@click.command()
@click.argument("run_id", metavar="RUN")
@lane_option
@as_operator
def pause(session: Session, run_id: str, lane: str) -> None:
    """Stop a run's clock while a person is waited for.

    It does not hold the workers back: the lane's next turn restarts the clock.

    \b
    Example:
      turnguard pause ticket-42
    """
    _check_lane(session, run_id, lane)
    done = f"Its clock stands until `resume`, or a new turn in {lane}. Workers are not held back."
    _change(session, run_id, lambda run: run.pause(lane), done)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--lane", help="Only this lane. [default: all]")
@as_operator
def resume(session: Session, run_id: str, lane: str | None) -> None:
    """Restart a paused run's clock, and have the workers go on with a task that waits for approval.

    \b
    Example:
      turnguard resume ticket-42
    """
    if lane is not None:
        _check_lane(session, run_id, lane)
    done = "Its clock is running." if lane is None else f"Lane {lane} is resumed."
    _change(session, run_id, lambda run: run.resume(lane), done)


@click.command()
@click.argument("run_id", metavar="RUN")
@lane_option
@as_operator
def steer(session: Session, run_id: str, lane: str) -> None:
    """Forgive a lane's turns without progress, as it has new instructions.

    It sends the model nothing: store the instruction in your application first.

    \b
    Example:
      turnguard steer ticket-42 --lane research
    """
    _check_lane(session, run_id, lane)
    _change(session, run_id, lambda run: run.steer(lane), f"The no-progress streak of {lane} is reset.")


def _check_lane(session: Session, run_id: str, lane: str) -> None:
    """Refuse a mistyped lane, which would seem to work, and whose pause would never end by itself."""
    lanes = list(session.guard.run(run_id).snapshot().lanes) or ["main"]
    if lane not in lanes:
        raise ValueError(f"run {run_id!r} has no lane {lane!r}; give --lane one such as {lanes[0]!r}")


def _limit_options(command: Decorated) -> Decorated:
    kinds: dict[Unit, dict[str, Any]] = {
        Unit.COUNT: {"type": int},
        Unit.DOLLARS: {"type": float, "metavar": "DOLLARS"},
        Unit.TIME: {"metavar": "DURATION", "help": "Such as 90m or 2h30m."},
    }
    units = {budget.limit: budget.unit for budget in BUDGETS}
    for name in reversed(EXTENDABLE):
        command = click.option("--" + name.replace("_", "-"), **kinds[units.get(name, Unit.COUNT)])(command)
    return command


@click.command()
@click.argument("run_id", metavar="RUN")
@_limit_options
@as_operator
def extend(session: Session, run_id: str, **limits: Any) -> None:
    """Raise a live run's limits to these values.

    \b
    Example:
      turnguard extend ticket-42 --max-tokens 8000000 --max-wall-time 3h
    """
    given = {name: str(value) for name, value in limits.items() if value is not None}
    _change(session, run_id, lambda run: run.extend(**limits), f"It now has {pairs(given)}.")
