"""Define `turnguard replay`."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from uuid import uuid4

import click
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
lazy from rich.table import Table
lazy from rich.text import Text

from guard import Guard, Policy
from guard.cli._session import Exit, Session, with_session
from guard.cli._words import printable
lazy from guard.cli import _html
lazy from guard.cli._sections import Section, ending, sections
lazy from guard.replay import BadRecord, OnProgress, RecordedRun, Replayed, Report, read_runs

MOST_TIMELINES = 200
MOST_BAD_RECORDS = 1000
_COLOURS = {"progress": "green", "stale": "red", "wait": "cyan", "over budget": "red"}


@click.command()
@click.argument("paths", metavar="FILE|DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--policy", "policies", metavar="FILE", multiple=True, help="TOML or JSON. Give two to compare them."
)
@click.option(
    "--error-prefix",
    "error_prefixes",
    metavar="TEXT",
    multiple=True,
    help="A result that starts with this is a failure.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a self-contained report here.",
)
@with_session
def replay(
    session: Session,
    paths: tuple[Path, ...],
    policies: tuple[str, ...],
    error_prefixes: tuple[str, ...],
    html: Path | None,
) -> None:
    """Show what a policy would have done to recorded runs.

    It plays them in memory. With --url, and only then, it uses that server, which is faster, and leaves
    nothing there. Bad records are named and passed over, and give exit code 1.

    \b
    Example:
      turnguard replay logs/ --policy old.toml --policy new.toml --error-prefix Error: --html report.html
    """
    if len(policies) > 2:
        raise click.UsageError("--policy can be given twice at most")
    if html and not html.parent.is_dir():
        raise ValueError(f"{html.parent}: no such folder")
    kept = MOST_TIMELINES if html else 0
    named = [(name, Policy.from_file(name)) for name in policies] or [("default", Policy())]
    reports = [Report(name, policy, kept) for name, policy in named]
    if names := sorted({str(budget.name) for report in reports for budget in report.policy.shared}):
        session.tell(f"Shared budgets are left out, as records have no labels or times: {', '.join(names)}.")
    bad: list[BadRecord] = []
    url, prefix = session.given_url or "memory://", f"{session.prefix}:replay-{uuid4().hex[:8]}"
    with Guard.from_url(url, prefix, timeout=10) as guard, _progress(session) as progress:
        found = read_runs(paths, error_prefixes, _bar(progress, "Bytes read"))
        _play(guard, _readable(session, found, bad), reports, _bar(progress, "Turns of this run"))
    count = reports[0].totals["runs"]

    if session.as_json:
        compared = ["stopped_by_it_alone"] if len(reports) == 2 else []
        summaries = [it.summary() | {name: it.totals[name] for name in compared} for it in reports]
        session.emit({"policies": summaries, "bad_records": bad})
    elif count == 1:
        for report in reports:
            _print(session, _timeline(report.timelines[0], report.name))
            session.out.print(Text(printable(ending(report.timelines[0])) + "\n", "bold"), soft_wrap=True)
    elif count:
        for section in sections(reports):
            _print(session, section)
    if html and count:
        html.write_text(_html.page(reports, bad), encoding="utf-8")
    if bad:
        raise click.exceptions.Exit(Exit.PROBLEMS)


def _progress(session: Session) -> Progress:
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    return Progress(*columns, console=session.err, transient=True, disable=not session.err.is_terminal)


def _bar(progress: Progress, description: str) -> OnProgress:
    task = progress.add_task(description)
    return lambda done, total: progress.update(task, completed=done, total=total)


def _readable(
    session: Session, found: Iterator[RecordedRun | BadRecord], bad: list[BadRecord]
) -> Iterator[RecordedRun]:
    for record in found:
        if isinstance(record, RecordedRun):
            yield record
        else:
            session.tell(str(record))
            if len(bad) < MOST_BAD_RECORDS:
                bad.append(record)


def _play(guard: Guard, runs: Iterator[RecordedRun], reports: list[Report], on_progress: OnProgress) -> None:
    """Add each run to each report. A run that is the only one gets a timeline."""
    first = list(islice(runs, 2))
    for recorded in chain(first, runs):
        stops = [
            report.add(guard, recorded, timeline=len(first) == 1, on_progress=on_progress).stopped
            for report in reports
        ]
        if len(set(stops)) == 2:
            reports[stops.index(True)].totals["stopped_by_it_alone"] += 1


def _timeline(played: Replayed, policy: str) -> Section:
    rows = [
        [
            str(step.number) if step.lane == "main" else f"{step.number} ({step.lane})",
            ", ".join(["(steered)"] * step.steered + step.calls) or "(text)",
            step.effect,
            ", ".join(step.advice),
            ", ".join(step.warnings),
        ]
        for step in played.timeline or ()
        if step.effect != "saved"
    ]
    return Section(
        f"{played.id}, under the policy {policy}",
        ["turn", "calls", "effect", "advice given", "warnings"],
        rows,
    )


def _print(session: Session, section: Section) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in section.headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in section.rows:
        table.add_row(*(Text(printable(cell), _COLOURS.get(cell, "")) for cell in row))
    session.out.print(Text(printable(section.title), "bold underline"), table, "")
