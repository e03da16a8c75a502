"""Define `turnguard top`."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import click
lazy from rich.console import Group
lazy from rich.live import Live
lazy from rich.text import Text

from guard import GuardUnavailable, admin
from guard.cli import _keyboard as keyboard
from guard.cli import _tables as tables
from guard.cli._meter import Meter, Rate
from guard.cli._session import Session, label_option, with_session
from guard.cli._words import compact, dollars, plural, printable


class Frame(NamedTuple):
    by: str
    rates: list[Rate]
    runs: int
    tokens: float
    cost: float


@click.command()
@label_option
@click.option(
    "--by", type=click.Choice(["tokens", "cost"], case_sensitive=False), default="tokens", show_default=True
)
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=2, show_default=True, help="Seconds.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many readings. [default: 1 in a pipe]")
@with_session
def top(
    session: Session, labels: dict[str, str], by: str, limit: int, interval: float, count: int | None
) -> None:
    """Show live runs by tokens or dollars a minute.

    The rate is what a run spent in the last minute; for the time before this command started, its average.

    \b
    Example:
      turnguard top --by cost --label tenant=acme
    """
    is_live = session.out.is_terminal and not session.as_json
    frames = partial(_frames, session, labels, by, limit, interval)
    if is_live:
        # The first whole reading may have to scan every run, so the screen starts from the index alone.
        indexed = admin.indexed(session.guard, labels, on_error=session.failures.__setitem__)
        with keyboard.until_q() as rest:
            screen = _screen(session, _frame(Meter().rates(indexed), by, limit))
            with Live(screen, console=session.out, auto_refresh=False) as live:
                for frame in islice(frames(rest), count):
                    live.update(_screen(session, frame), refresh=True)
        return
    for frame in islice(frames(keyboard.sleep), count or 1):
        if isinstance(frame, GuardUnavailable):
            raise frame
        if session.as_json:
            session.emit(
                [
                    {
                        "tokens_per_minute": round(tokens),
                        "cost_per_minute": round(cost, 9),
                        "run": run.snapshot(),
                    }
                    for tokens, cost, run in frame.rates
                ]
            )
        else:
            tables.echo_separated([rate.run for rate in frame.rates], _columns(frame))


def _frames(
    session: Session,
    labels: dict[str, str],
    by: str,
    limit: int,
    interval: float,
    rest: Callable[[float], bool],
) -> Iterator[Frame | GuardUnavailable]:
    meter, live_runs = Meter(), partial(session.summaries, labels, live=True)
    yield _frame(meter.rates(live_runs()), by, limit)
    took = 0.0
    while rest(max(interval, took)):  # a large fleet's Redis is read at most half of the time
        began = time.monotonic()
        frame: Frame | GuardUnavailable
        try:
            frame = _frame(meter.rates(live_runs()), by, limit)
        except GuardUnavailable as error:
            frame = error
        took = time.monotonic() - began
        yield frame


def _frame(rates: Iterable[Rate], by: str, limit: int) -> Frame:
    runs, tokens, cost = 0, 0.0, 0.0

    def summed() -> Iterator[Rate]:
        nonlocal runs, tokens, cost
        for rate in rates:
            runs, tokens, cost = runs + 1, tokens + rate.tokens, cost + rate.cost
            yield rate

    highest = heapq.nlargest(limit, summed(), lambda rate: (getattr(rate, by), rate.run.tokens))
    return Frame(by, highest, runs, tokens, cost)


def _columns(frame: Frame) -> list[tables.Column]:
    tokens = {rate.run.id: rate.tokens for rate in frame.rates}
    cost = {rate.run.id: rate.cost for rate in frame.rates}
    return [
        *(tables.RUN, tables.STATUS),
        tables.Column(
            "TOKENS/MIN",
            lambda run: compact(tokens[run.id]),
            8 + (frame.by == "tokens"),
            lambda run: round(tokens[run.id]),
        ),
        tables.Column(
            "$/MIN",
            lambda run: dollars(cost[run.id]) if run.cost else "",
            8 + (frame.by == "cost"),
            lambda run: f"{cost[run.id]:.9f}",
        ),
        *(tables.TURNS, tables.TOKENS._replace(need=5), tables.COST, tables.BUDGET, tables.WARNINGS),
        *(tables.IDLE._replace(need=3), tables.LABELS._replace(need=8)),
    ]


def _screen(session: Session, frame: Frame | GuardUnavailable) -> Group | Text:
    if isinstance(frame, GuardUnavailable):
        return Text(printable(f"{frame}; still trying"), "red")
    spending = f"{compact(frame.tokens)} tokens and {dollars(frame.cost)} a minute"
    table = tables.fitted([rate.run for rate in frame.rates], _columns(frame), session.out.width)
    heading = Text.assemble((f"{plural(frame.runs, 'live run')}, {spending}", "bold"), ("  q quits\n", "dim"))
    return Group(heading, table)
