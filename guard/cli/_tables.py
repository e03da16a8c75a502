"""Print tables of runs: fitted to a terminal, and tab-separated in a pipe."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

lazy from rich.cells import cell_len
lazy from rich.table import Table
lazy from rich.text import Text

from guard.admin import Summary
from guard.cli._budgets import COLOURS, fullest, idle, status
from guard.cli._layout import echo_tabbed
from guard.cli._words import compact, dollars, duration, pairs, printable

_GAP = 2
_WIDEST_ID = 24
_NARROWEST_LABELS = 16


class Column(NamedTuple):
    heading: str
    shown: Callable[[Summary], str]
    need: int
    """A narrow terminal loses the columns of least need."""
    exact: Callable[[Summary], object] | None = None
    """For a figure: what a pipe gets."""


def _budget(run: Summary) -> str:
    budget = fullest(run)
    return f"{budget.share:.0%} {budget.name}" if budget.share < 10 else f"over {budget.name}"


def _why(run: Summary) -> str:
    if run.outcome:
        return run.reason or ""
    return run.waiting_for or (f"shadow:{run.shadow_verdict.reason}" if run.shadow_verdict else "")


RUN = Column("RUN", lambda run: run.id, 10)
STATUS = Column("STATUS", status, 9)
REASON = Column("REASON", _why, 6)
TURNS = Column("TURNS", lambda run: f"{run.turns:,}", 2, lambda run: run.turns)
TOKENS = Column("TOKENS", lambda run: compact(run.tokens), 8, lambda run: run.tokens)
COST = Column("COST", lambda run: dollars(run.cost) if run.cost else "", 4, lambda run: f"{run.cost:.9f}")
BUDGET = Column("BUDGET", _budget, 7)
WARNINGS = Column("WARNINGS", lambda run: "" if run.outcome else ",".join(run.snapshot().warnings), 5)
IDLE = Column(
    "IDLE", lambda run: duration(idle(run)), 6, lambda run: max(0, round(idle(run).total_seconds()))
)
LABELS = Column("LABELS", lambda run: pairs(run.labels), 1)


def echo_separated(runs: Iterable[Summary], columns: Sequence[Column]) -> None:
    rows = ([(column.exact or column.shown)(run) for column in columns] for run in runs)
    echo_tabbed([column.heading for column in columns], rows)


def fitted(runs: Sequence[Summary], columns: Sequence[Column], width: int) -> Table:
    cells = {column: [printable(column.shown(run)) for run in runs] for column in columns}
    widths = {column: max(map(cell_len, [column.heading, *cells[column]])) for column in columns}
    widths[RUN] = min(widths[RUN], _WIDEST_ID)
    [labels] = [column for column in columns if column.heading == LABELS.heading]
    widths[labels] = min(widths[labels], _NARROWEST_LABELS)  # they get whatever is left besides
    kept: set[Column] = set()
    for column in sorted(columns, key=lambda column: -column.need):
        fits = sum(widths[other] + _GAP for other in kept) + widths[column] <= width
        if column.need >= STATUS.need or (fits and any(cells[column])):
            kept.add(column)
    shown = [column for column in columns if column in kept]

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in shown:
        # An id is folded, never cut: it is what the next command needs.
        table.add_column(
            column.heading,
            justify="right" if column.exact else "left",
            overflow="ellipsis" if column is labels else "fold",
            max_width=width - sum(widths[it] + _GAP for it in kept - {labels}) if column is labels else None,
            no_wrap=column is not RUN,
        )
    for row, run in enumerate(runs):
        styles = {STATUS: COLOURS[status(run)], WARNINGS: "yellow", labels: "dim"}
        table.add_row(*(Text(cells[column][row], styles.get(column, "")) for column in shown))
    return table
