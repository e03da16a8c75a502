"""Define `turnguard show`."""

from collections.abc import Iterator
from datetime import timedelta

import click
lazy from rich.console import RenderableType
lazy from rich.text import Text

from guard import GuardError, Policy, Run, SharedBudget, Snapshot, admin
from guard.cli._budgets import COLOURS, budgets, idle, live_status
from guard.cli._counters import LIMITS, cells, heading, limited, meaning, reset
from guard.cli._layout import Row, echo_page, gauge_cells, section
from guard.cli._session import Session, as_json, with_session
from guard.cli._words import clock, duration, pairs, plural, printable, sentence

MOST_LANES = 20
MOST_REPEATS = 5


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
    echo_page(session.out, _parts(session, run, snapshot))


def _parts(session: Session, run: Run, snapshot: Snapshot) -> Iterator[RenderableType]:
    state = snapshot.verdict.outcome if snapshot.verdict else live_status(snapshot)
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
    yield from section("", [fact for fact in facts if fact[1]])
    yield from section("Budgets", list(_budgets(snapshot, session)))
    for budget in snapshot.policy.shared:
        yield from _shared_budget(snapshot, budget, session)
    yield from section("Lanes", list(_lanes(snapshot)))
    yield from section("Repeats most", _repeats(run))
    yield from section("Policy (* not the default)", [[_policy(snapshot.policy)]])
    yield from section("Keys", list(_keys(run)))


def _keys(run: Run) -> Iterator[Row]:
    for key, ttl in admin.keys(run).items():
        if not key.endswith(":tasks"):  # which holds users' arguments
            yield key, "no TTL" if ttl is None else f"TTL {duration(ttl)}"


def _summary(run: Snapshot) -> str:
    if run.verdict:
        return sentence(run.verdict)
    if run.waiting_for:
        return f"Waiting for the shared budget {run.waiting_for} to reset or be raised."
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


def _budgets(run: Snapshot, session: Session) -> Iterator[Row]:
    for budget in budgets(run):
        yield budget.name, *gauge_cells(session.out, budget, is_warned=budget.name in run.warnings)


def _shared_budget(run: Snapshot, budget: SharedBudget, session: Session) -> Iterator[RenderableType]:
    """Draw the run's counter against the limits that this run is judged by, which others may not share."""
    name, value = str(budget.name), run.labels[budget.per] if budget.per else None
    rows: list[Row]
    try:
        counter = session.guard.budget(name, value).status()
    except (GuardError, ValueError) as error:  # its shard is away, or it has expired
        about, rows = meaning(budget), [[str(error)]]
    else:
        own = {limit: getattr(budget, limit) for limit in LIMITS if limit not in counter.overridden}
        about = f"{meaning(budget)}; {reset(counter)}"
        rows = [cells(session.out, counter, gauge) for gauge in limited(counter.model_copy(update=own))]
    yield from section(heading(name, value, about), rows)


def _lanes(run: Snapshot) -> Iterator[Row]:
    def concern(name: str) -> tuple[int, int, bool]:
        lane = run.lanes[name]
        return len(lane.warnings), max(lane.no_progress, lane.nothing_new) + lane.strikes, name == "main"

    for name in sorted(run.lanes, key=concern, reverse=True)[:MOST_LANES]:
        lane = run.lanes[name]
        notes = {
            f"{plural(lane.no_progress, 'turn')} without progress": lane.no_progress,
            f"{plural(lane.nothing_new, 'turn')} with nothing new": lane.nothing_new > lane.no_progress,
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
        if name == "shared":  # each has a section of its own
            continue
        shown = duration(value) if isinstance(value, timedelta) else as_json(stored.get(name, value))
        is_default = value == getattr(default, name)
        words.append(Text(f"{name}={shown}", "dim") if is_default else Text(f"*{name}={shown}"))
    return Text(" ").join(words)
