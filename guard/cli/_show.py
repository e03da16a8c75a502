"""`turnguard show`."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import click
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from guard import Policy, Run, Snapshot, admin
from guard.cli._budgets import COLOURS, budgets, idle, status
from guard.cli._session import Session, as_json, with_session
from guard.cli._words import clock, duration, pairs, plural, printable, sentence

MOST_LANES = 20
MOST_REPEATS = 5
BAR = 20

Row = Sequence[str | Text]


@click.command()
@click.argument("run_id", metavar="RUN")
@with_session
def show(session: Session, run_id: str) -> None:
    """Explain one run: its verdict, budgets, lanes, repeats, policy and keys.

    The beginning of an id will do, if only one run has it.

    \b
    Example:
      turnguard show ticket-42
    """
    snapshot = session.find(run_id)
    run = session.guard.run(snapshot.id)
    if session.as_json:
        session.emit(snapshot)
        return
    with session.out.capture() as screen:
        for part in _parts(session, run, snapshot):
            session.out.print(part)
    click.echo("\n".join(line.rstrip() for line in screen.get().splitlines()), color=True)


def _parts(session: Session, run: Run, snapshot: Snapshot) -> Iterator[RenderableType]:
    state = status(snapshot)
    yield Text.assemble((printable(snapshot.id), "bold"), "  ", (state, COLOURS[state]))
    yield printable(_summary(snapshot))
    if snapshot.shadow_verdict:
        yield printable(f"Out of shadow mode: {sentence(snapshot.shadow_verdict)}")
    last_write = f"{clock(snapshot.last_seen)}, {duration(idle(snapshot))} ago, by {snapshot.last_worker}"
    facts = [
        ("started", clock(snapshot.started_at)),
        ("last write", last_write),
        ("continues", snapshot.continues or ""),
        ("labels", pairs(snapshot.labels)),
        ("tokens", _token_shares(snapshot)),
    ]
    yield from _section("", [fact for fact in facts if fact[1]])
    yield from _section("Budgets", list(_budgets(snapshot, session)))
    yield from _section("Lanes", list(_lanes(snapshot)))
    yield from _section("Repeats most", _repeats(run))
    yield from _section("Policy (* not the default)", [[_policy(snapshot.policy)]])
    ttls = [
        (key, ttl) for key, ttl in admin.keys(run).items() if not key.endswith(":tasks")
    ]  # users' arguments
    yield from _section(
        "Keys", [(key, "no TTL" if ttl is None else f"TTL {duration(ttl)}") for key, ttl in ttls]
    )


def _summary(run: Snapshot) -> str:
    if run.verdict:
        return sentence(run.verdict)
    if run.paused:
        return "Paused: its clock stands until it is resumed."
    if run.is_overdue:
        fate = "In shadow mode it is not stopped." if run.policy.shadow else "The next call stops it."
        return f"Past its time, and no worker has called since. {fate}"
    return "Running" + (f", with warnings: {', '.join(run.warnings)}." if run.warnings else ".")


def _token_shares(run: Snapshot) -> str:
    cached, weight = run.cache_read_tokens, run.policy.cache_read_weight
    shares = {
        f"{cached:,} cache reads, which count {weight:g} each": cached,
        f"{run.estimated_tokens:,} estimated": run.estimated_tokens,
    }
    shown = [words for words, count in shares.items() if count]
    return f"{run.tokens:,} billed; " + "; ".join(shown) if shown else ""


def _section(title: str, rows: Sequence[Row]) -> Iterator[RenderableType]:
    if rows:
        table = Table.grid(padding=(0, 2))
        for _ in rows[0]:
            table.add_column(overflow="fold")
        for row in rows:
            table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
        yield Text(f"\n{title}" if title else "", "bold")
        yield Padding.indent(table, 2)


def _budgets(run: Snapshot, session: Session) -> Iterator[Row]:
    full, empty = "#-" if session.out.options.ascii_only else "█░"
    width = BAR if session.out.width >= 72 else BAR // 4
    for budget in budgets(run):
        used = budget.show(budget.used)
        if budget.limit is None:
            yield budget.name, "", "", f"{used}, no limit"
            continue
        filled = round(min(1, budget.share) * width)
        colour = "red" if budget.share >= 1 else "yellow" if budget.name in run.warnings else "green"
        bar = Text.assemble((full * filled, colour), (empty * (width - filled), "dim"))
        yield budget.name, bar, f"{budget.share:4.0%}", f"{used} of {budget.show(budget.limit)}"


def _lanes(run: Snapshot) -> Iterator[Row]:
    def concern(name: str) -> tuple[int, int, bool]:
        lane = run.lanes[name]
        return len(lane.warnings), lane.no_progress + lane.strikes, name == "main"

    for name in sorted(run.lanes, key=concern, reverse=True)[:MOST_LANES]:
        lane = run.lanes[name]
        notes = {
            f"{plural(lane.no_progress, 'turn')} without progress": lane.no_progress,
            plural(lane.waits, "wait"): lane.waits,
            f"the same call {lane.repeats} times": lane.repeats > 1,
            plural(lane.strikes, "strike"): lane.strikes,
            f"warned of {' and '.join(lane.warnings)}": lane.warnings,
            "paused": lane.paused,
            "finished": lane.finished,
            f"stopped for {lane.stopped}": lane.stopped,
        }
        yield name, f"turn {lane.turn:,}", ", ".join(note for note in notes if notes[note]) or "no streaks"
    if len(run.lanes) > MOST_LANES:
        yield "...", "", f"{len(run.lanes) - MOST_LANES:,} more; --json has all"


def _repeats(run: Run) -> list[Row]:
    return [
        (f"x{entry.count}", entry.tool, f"the same call and {entry.error or 'result'}, in {entry.lane}")
        for entry in admin.evidence(run)[:MOST_REPEATS]
        if entry.count > 1
    ]


def _policy(policy: Policy) -> Text:
    default, stored = Policy(), policy.model_dump(mode="json", exclude_defaults=True)
    words = []
    for name, value in policy:
        shown = duration(value) if isinstance(value, timedelta) else as_json(stored.get(name, value))
        is_default = value == getattr(default, name)
        words.append(Text(f"{name}={shown}", "dim") if is_default else Text(f"*{name}={shown}"))
    return Text(" ").join(words)
