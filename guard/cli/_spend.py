"""Define `turnguard spend`."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import click
lazy from rich.console import Console, RenderableType
lazy from rich.text import Text

from guard import BudgetStatus, admin
from guard.cli._counters import heading, meaning
from guard.cli._layout import Row, bar, echo_page, echo_tabbed, table
from guard.cli._session import Session, with_session
from guard.cli._statement import DIMENSIONS, Line, Statement
from guard.cli._words import dollars, printable

_FIELDS = ("budget", *DIMENSIONS, "cost", "tokens", "runs")
_DATE = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m"])
# Where lists are separated by semicolons, a spreadsheet starts a new cell after one.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[=+\-@'])""")
_NUMBER_OR_DATE = re.compile(r"(?![1-9]\d{0,10}$)[$(.\s]*\d[\d\s.,:/%eE+)-]*")


@click.command()
@click.argument("name", required=False)
@click.argument("value", required=False)
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(DIMENSIONS, case_sensitive=False),
    help="What a row is. Repeat it to combine them. [default: value, or period if there is only one]",
)
@click.option(
    "--since", type=_DATE, metavar="DATE", help="Only periods that end after this, in the budget's zone."
)
@click.option("--until", type=_DATE, metavar="DATE", help="Only periods that start before this.")
@click.option(
    "--limit", type=click.IntRange(0), default=20, show_default=True, help="Rows on a terminal; 0 gives all."
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@with_session
def spend(
    session: Session,
    name: str | None,
    value: str | None,
    by: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    limit: int,
    as_csv: bool,
) -> None:
    """Show what shared budgets have counted, by label value, model or period.

    A run counts in each of its budgets, so their totals must not be added up.

    \b
    Example:
      turnguard spend tenant/day --by value --by model --since 2027-01 --csv
    """
    if as_csv and session.as_json:
        raise click.UsageError("give either --csv or --json")
    found: dict[str, Statement] = {}
    for counter in session.counting(_counters(session, name, value), "counters"):
        if counter.name not in found:
            budget = admin.definition(session.guard, counter.name)
            found[counter.name] = Statement(budget, value, by, since, until)
        found[counter.name].add(counter)
    statements = [statement for _, statement in sorted(found.items()) if statement.periods]

    records = (record for statement in statements for record in _records(statement))
    if session.as_json:
        session.emit([record | {"cost": float(record["cost"])} for record in records])
    elif as_csv:
        _echo_csv(records)
    elif not session.out.is_terminal:
        echo_tabbed(map(str.upper, _FIELDS), (record.values() for record in records))
    elif statements:
        echo_page(session.out, _parts(session.out, statements, limit))
    if not statements:
        session.tell(
            f"No shared budget has counted anything that matches, under the prefix {session.prefix!r}."
        )


def _counters(session: Session, name: str | None, value: str | None) -> Iterable[BudgetStatus]:
    if name is None or value is None:
        return admin.spending(session.guard, name)
    budget = session.guard.budget(name, value)  # which needs no scan
    present = budget.status()
    return [present, *(past for past in budget.history() if past.starts_at != present.starts_at)]


def _records(statement: Statement) -> Iterator[dict[str, Any]]:
    for line in statement.lines():
        cost = f"{Decimal(line.nanodollars).scaleb(-9):.9f}"
        cells = statement.budget.name, line.value, line.model, line.period, cost, line.tokens, line.runs
        yield dict(zip(_FIELDS, cells, strict=True))


def _echo_csv(records: Iterable[dict[str, Any]]) -> None:
    writer = csv.DictWriter(sys.stdout, _FIELDS, lineterminator="\n")
    writer.writeheader()
    for record in records:
        texts = {field: _as_text(record[field]) for field in ("budget", "value", "model") if record[field]}
        writer.writerow(record | texts)


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or rewrite as a number or date."""
    return f"'{printable(cell)}" if _NUMBER_OR_DATE.fullmatch(cell) else _FORMULA.sub("'", printable(cell))


def _parts(console: Console, statements: Sequence[Statement], limit: int) -> Iterator[RenderableType]:
    for statement in statements:
        if statement is not statements[0]:
            yield ""
        budget = statement.budget
        span = "" if budget.period == "total" else f"; {statement.span}"
        yield heading(str(budget.name), statement.value, meaning(budget) + span)
        names = [(budget.per if it == "value" and budget.per else it).upper() for it in statement.by]
        headings = [*names, "COST", "TOKENS", *["RUNS"] * statement.has_runs, "", "SHARE"]
        yield table(headings, _rows(console, statement, limit), range(len(names), len(headings)))


def _rows(console: Console, statement: Statement, limit: int) -> Iterator[Row]:
    lines = statement.lines()
    shown, total = lines[: limit or None], Line.sum(lines)
    unit = "nanodollars" if total.nanodollars else "tokens"
    most, whole = max(getattr(line, unit) for line in shown) or 1, getattr(total, unit) or 1

    def row(names: Sequence[str], line: Line, style: str = "") -> Row:
        figures = [
            dollars(line.nanodollars / 1e9),
            f"{line.tokens:,}",
            *[f"{line.runs or 0:,}"] * statement.has_runs,
        ]
        texts = [Text(printable(cell), style) for cell in (*names, *figures)]
        drawn = "" if style else bar(console, getattr(line, unit) / most, "blue", 12)
        return *texts, drawn, Text(f"{getattr(line, unit) / whole:.0%}", style)

    for line in shown:
        yield row([getattr(line, dimension) or "" for dimension in statement.by], line)
    blanks = [""] * (len(statement.by) - 1)
    if rest := lines[len(shown) :]:
        yield row([f"{len(rest):,} more", *blanks], Line.sum(rest), "dim")
    if len(lines) > 1:
        yield row(["total", *blanks], total, "bold")
