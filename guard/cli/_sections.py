"""Put a replay's findings in tables of text, for the terminal and the HTML page alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from guard.cli._words import plural
lazy from guard.replay import Replayed, Report

_LABELS = {True: " The recorded run succeeded.", False: " The recorded run failed.", None: ""}


class Section(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def ending(played: Replayed) -> str:
    if not played.stopped:
        return f"Not stopped: {played.verdict or 'still active'} after {plural(played.turns, 'turn')}."
    saved = f"{plural(played.turns_saved, 'turn')} and {plural(played.tokens_saved, 'token')}"
    label = _LABELS[played.success]
    why = f" It had {explanation}." if (explanation := _explanation(played)) else ""
    return f"Stopped as {played.verdict} at turn {played.turns}, saving {saved}.{why}{label}"


def _explanation(played: Replayed) -> str:
    return played.verdict.explanation if played.verdict else ""


def sections(reports: Sequence[Report]) -> Iterator[Section]:
    yield Section("Summary", ["policy", *(report.name for report in reports)], list(_summary(reports)))
    for report in reports:
        under = f", under {report.name}" if len(reports) > 1 else ""
        if report.culprits:
            headings = ["tool", "reason", "stops", "successful", "change to the policy", "puts off or lifts"]
            rows = [
                [
                    f"{it.tool} ({it.error})" if it.error else it.tool,
                    *(it.reason, f"{it.stops:,}", f"{it.successful:,}"),
                    *((it.change, f"{it.changed} of {it.tried} tried") if it.changed else ("none found", "")),
                ]
                for it in report.culprits
            ]
            yield Section(f"The tools behind most stalls{under}", headings, rows)
        if report.false_stops:
            rows = [
                [it.id, str(it.verdict), f"{it.turns} of {it.turns + it.turns_saved}", _explanation(it)]
                for it in report.false_stops
            ]
            if more := report.totals["successful_stopped"] - len(rows):
                rows.append([f"and {more:,} more", "", "", ""])
            headings = ["run", "verdict", "at turn", "why"]
            yield Section(f"Successful runs that would have been stopped{under}", headings, rows)


def _summary(reports: Sequence[Report]) -> Iterator[list[str]]:
    def row(name: str, figure: Callable[[Report], str]) -> list[str]:
        return [name, *map(figure, reports)]

    def share(name: str, part: str, whole: str) -> Iterator[list[str]]:
        if total := reports[0].totals[whole]:
            yield row(name, lambda it: f"{it.totals[part]:,} of {total:,} ({it.totals[part] / total:.1%})")

    yield from share("runs stopped", "stopped", "runs")
    for reason in sorted({reason for report in reports for reason in report.reasons}):
        yield [f"  {reason}", *(f"{report.reasons[reason]:,}" for report in reports)]
    if len(reports) > 1:
        yield row("  by this policy alone", lambda it: f"{it.totals['stopped_by_it_alone']:,}")
    yield from share("turns saved", "turns_saved", "turns")
    yield from share("tokens saved", "tokens_saved", "tokens")
    yield from share("successful runs stopped", "successful_stopped", "successful_runs")
    yield from share("failed runs stopped", "failed_stopped", "failed_runs")
    yield from share("failed runs' turns saved", "failed_turns_saved", "failed_turns")
