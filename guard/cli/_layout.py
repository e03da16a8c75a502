"""Draw bars, sections and tables, for any command."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence

import click
lazy from rich.console import Console, RenderableType
lazy from rich.padding import Padding
lazy from rich.table import Table
lazy from rich.text import Text

from guard.cli._budgets import Gauge
from guard.cli._words import printable

type Row = Sequence[str | Text]


def is_narrow(console: Console) -> bool:
    return console.width < 72


def bar(console: Console, share: float, colour: str, width: int = 20) -> Text:
    full, empty = "#-" if console.options.ascii_only else "█░"
    width = 5 if is_narrow(console) else width
    filled = round(min(1, share) * width)
    return Text.assemble((full * filled, colour), (empty * (width - filled), "dim"))


def gauge_cells(console: Console, gauge: Gauge, *, is_warned: bool, width: int = 20) -> Row:
    """Return a bar, a percentage, and the figures behind them. Only a full gauge reads 100%."""
    if gauge.limit is None:
        return "", "", gauge.amounts
    colour = "red" if gauge.share >= 1 else "yellow" if is_warned else "green"
    share = gauge.share if gauge.share >= 1 else min(gauge.share, 0.99)
    return bar(console, share, colour, width), f"{share:4.0%}", gauge.amounts


def section(title: str | Text, rows: Sequence[Row]) -> Iterator[RenderableType]:
    if rows:
        grid = Table.grid(padding=(0, 2))
        for _ in rows[0]:
            grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*map(_text, row))
        yield Text.assemble("\n", title, style="bold") if title else ""
        yield Padding.indent(grid, 2)


def table(headings: Sequence[str], rows: Iterable[Row], figures: Collection[int]) -> Table:
    """Draw a table whose columns at `figures` are set to the right. The others fold, and are never cut."""
    drawn = Table(box=None, pad_edge=False, header_style="bold")
    for position, heading in enumerate(headings):
        is_figure = position in figures
        drawn.add_column(
            _text(heading), justify="right" if is_figure else "left", overflow="fold", no_wrap=is_figure
        )
    for row in rows:
        drawn.add_row(*map(_text, row))
    return drawn


def echo_page(console: Console, parts: Iterable[RenderableType]) -> None:
    with console.capture() as screen:
        for part in parts:
            console.print(part)
    click.echo("\n".join(line.rstrip() for line in screen.get().splitlines()), color=True)


def echo_tabbed(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    stream = sys.stdout
    stream.write("\t".join(headings) + "\n")
    for row in rows:
        stream.write("\t".join("-" if cell in (None, "") else printable(str(cell)) for cell in row) + "\n")
    stream.flush()


def _text(cell: str | Text) -> Text:
    return cell if isinstance(cell, Text) else Text(printable(cell))
