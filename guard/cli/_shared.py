"""Define `turnguard budget`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
lazy from rich.console import Console, RenderableType
lazy from rich.text import Text

from guard import Budget, BudgetStatus, SharedBudget, admin
from guard.cli._counters import (
    cells,
    counter_name,
    fullest,
    gauges,
    heading,
    limited,
    meaning,
    period_name,
    reset,
)
from guard.cli._layout import Row, bar, echo_page, echo_tabbed, is_narrow, section, table
from guard.cli._session import Decorated, Session, group_options, with_session
from guard.cli._words import clock, dollars, duration, plural, printable

MOST_PERIODS = 7
_PIPED = ("value", "cost", "max_cost", "weighted_tokens", "max_tokens", "runs", "max_runs")


@click.group()
@group_options
def budget() -> None:
    """See and override the budgets that runs share.

    \b
    Example:
      turnguard budget list
      turnguard budget set tenant/day acme --max-cost 80
    """


def _counter_arguments(command: Decorated) -> Decorated:
    return click.argument("name")(click.argument("value", required=False)(with_session(command)))


@budget.command("list")
@click.argument("name", required=False)
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 gives all.")
@with_session
def list_counters(session: Session, name: str | None, limit: int) -> None:
    """List the counters of the present period, the fullest first.

    \b
    Example:
      turnguard budget list tenant/day
    """
    found = sorted(
        session.counting(session.guard.budgets(name), "counters"),
        key=lambda it: (-fullest(it).share, -it.cost, -it.tokens, it.name, it.value),
    )
    counters = found[: limit or None]
    if session.as_json:
        session.emit(counters)
    elif not session.out.is_terminal:
        headings = ["BUDGET", *map(str.upper, _PIPED), "OVERRIDDEN", "RESETS_AT"]
        echo_tabbed(headings, map(_exact_row, counters))
    elif counters:
        echo_page(session.out, [_table(session.out, counters)])
    if not found:
        session.tell(
            f"No shared budget has been used in its present period, under the prefix {session.prefix!r}."
        )
    elif len(counters) < len(found):
        session.tell(f"{limit:,} of {plural(len(found), 'counter')}; --limit 0 gives all.")


def _table(console: Console, counters: Sequence[BudgetStatus]) -> RenderableType:
    headings = ["BUDGET", "VALUE", "", "USED", "RESETS IN", *["SPENT"] * (not is_narrow(console))]
    rows = []
    for counter in counters:
        drawn, percent, spent = cells(console, counter, fullest(counter), width=10)
        left = duration(counter.resets_at - counter.taken_at) if counter.resets_at else "never"
        rows.append([counter.name, counter.value or "", drawn, percent, left, spent][: len(headings)])
    return table(headings, rows, figures={2, 3, 4})


def _exact_row(counter: BudgetStatus) -> list[object]:
    figures = (getattr(counter, field) for field in _PIPED)
    return [
        counter.name,
        *(f"{cell:.9f}" if isinstance(cell, float) else cell for cell in figures),
        ",".join(counter.overridden),
        counter.resets_at and clock(counter.resets_at),
    ]


@budget.command()
@_counter_arguments
def show(session: Session, name: str, value: str | None) -> None:
    """Explain one counter: its limits, its models and its past periods.

    VALUE is the label's, unless the budget is for all runs.

    \b
    Example:
      turnguard budget show tenant/day acme
    """
    chosen = session.guard.budget(name, value)
    counter = chosen.status()
    if session.as_json:
        session.emit(counter)
    else:
        definition = admin.definition(session.guard, name)
        echo_page(session.out, _parts(session.out, definition, counter, chosen.history()))


def _parts(
    console: Console, definition: SharedBudget, counter: BudgetStatus, history: Sequence[BudgetStatus]
) -> Iterator[RenderableType]:
    yield heading(counter.name, counter.value, meaning(definition))
    yield from _state(counter)
    yield from section("Limits", [cells(console, counter, gauge) for gauge in gauges(counter)])
    models = sorted(counter.by_model.items(), key=lambda item: (-item[1].cost, -item[1].tokens))
    yield from section("Models", _chart(console, models))
    past = [(period_name(definition, it.starts_at), it) for it in reversed(history[-MOST_PERIODS:])]
    yield from section("Past periods", _chart(console, past))


def _chart(console: Console, spending: Sequence[tuple[str, Any]]) -> list[Row]:
    """Return a bar for each spender: of its dollars, or of its tokens if none has a price."""
    unit = "cost" if any(spent.cost for _, spent in spending) else "tokens"
    most = max((getattr(spent, unit) for _, spent in spending), default=0) or 1
    return [
        (
            name,
            bar(console, getattr(spent, unit) / most, "blue"),
            Text(dollars(spent.cost), justify="right"),
            Text(plural(spent.tokens, "token"), justify="right"),
        )
        for name, spent in spending
    ]


def _state(counter: BudgetStatus) -> Iterator[str]:
    if not (counter.runs or counter.tokens or counter.cost):  # as after a mistyped value
        yield "No run has used it in this period."
    if spent := {gauge.name for gauge in gauges(counter) if gauge.share >= 1}:
        yield "It is spent, so new runs" + ("" if spent == {"runs"} else " and turns") + " are refused."
    yield f"It {reset(counter)}" + (f", at {clock(counter.resets_at)}." if counter.resets_at else ".")


@budget.command("set")
@click.option("--max-cost", type=float, metavar="DOLLARS")
@click.option("--max-tokens", type=int)
@click.option("--max-runs", type=int)
@_counter_arguments
def set_limits(session: Session, name: str, value: str | None, **limits: Any) -> None:
    """Override a counter's limits for every run, until its period ends.

    A limit may go up or down, and 0 suspends the runs.

    \b
    Example:
      turnguard budget set tenant/day acme --max-cost 80
    """
    if all(limit is None for limit in limits.values()):
        raise click.UsageError("give --max-cost, --max-tokens or --max-runs")
    chosen = session.guard.budget(name, value)
    chosen.set(**limits)
    _echo_change(session, chosen)


@budget.command()
@_counter_arguments
def unset(session: Session, name: str, value: str | None) -> None:
    """End an override, so that each run has the limits in its own policy.

    \b
    Example:
      turnguard budget unset tenant/day acme
    """
    chosen = session.guard.budget(name, value)
    chosen.unset()
    _echo_change(session, chosen)


def _echo_change(session: Session, chosen: Budget) -> None:
    counter = chosen.status()
    if session.as_json:
        session.emit(counter)
        return
    amounts = "; ".join(gauge.amounts for gauge in limited(counter))
    until = "until it resets" if counter.resets_at else "until `budget unset`"
    override = f"The override stands {until}." if counter.overridden else "No override stands."
    click.echo(printable(f"{counter_name(counter.name, counter.value)}: {amounts}. {override}"))
    click.echo("\n".join(_state(counter)))
