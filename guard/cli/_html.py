"""Write a replay's report as one HTML page, with no scripts and nothing to fetch."""

from collections.abc import Iterator, Sequence
from html import escape

from guard.cli._sections import Section, ending, sections
from guard.cli._words import printable
lazy from guard.replay import BadRecord, Replayed, Report, Step

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>turnguard replay</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c2430 }
h2 { font-size: 1.15rem; margin-top: 2rem }
h3 { font-size: 1rem; margin: 1.2rem 0 0; overflow-wrap: anywhere }
table { border-collapse: collapse; display: block; overflow-x: auto }
p { margin: .2rem 0 }
th, td { text-align: left; padding: .25rem 1.5rem .25rem 0; border-bottom: 1px solid #dde2e8;
  white-space: pre-wrap }
.turns { display: flex; flex-wrap: wrap; gap: 3px; margin: .3rem 0 }
.turns span { min-width: 1.5rem; padding: 0 .2rem; text-align: center; font-size: 12px; line-height: 1.5rem;
  border-radius: 3px; border-top: 4px solid transparent; border-bottom: 4px solid transparent }
.progress { background: #bfe6c8 }
.stale, .over { background: #b3261e; color: white }
.wait { background: #c5e1f7 }
.answer { background: #d9ccf5 }
.saved { background: #eef0f3; color: #667085 }
.turns .advised { border-top-color: #1c2430 }
.turns .warned { border-bottom-color: #f5a300 }
</style>
<h1>turnguard replay</h1>"""

_LEGEND = """<div class="turns">
<span class="progress">progress</span><span class="stale">no progress, or over budget</span>
<span class="wait">wait</span><span class="answer">answer</span><span class="saved">saved by the stop</span>
<span class="saved advised">given advice</span><span class="saved warned">warning</span></div>
<p>One box a turn; point at one for its calls.</p>"""


def page(reports: Sequence[Report], bad: Sequence[BadRecord]) -> str:
    parts = [_HEAD, *map(_table, sections(reports))]
    if bad:
        rows = [[f"{it.file}:{it.line}", it.cause] for it in bad]
        parts.append(_table(Section("Records that could not be read", ["place", "cause"], rows)))
    for report in reports:
        if report.timelines:
            shown = f"{len(report.timelines):,} of {report.totals['runs']:,} runs"
            parts += [f"<h2>Timelines under {_text(report.name)}: {shown}</h2>", _LEGEND]
            parts += [line for played in report.timelines for line in _timeline(played)]
    return "\n".join(parts) + "\n"


def _text(text: str) -> str:
    return escape(printable(text))


def _table(section: Section) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    rows = row("th", section.headings) + "".join(row("td", cells) for cells in section.rows)
    return f"<h2>{_text(section.title)}</h2>\n<table>\n{rows}</table>"


def _timeline(played: Replayed) -> Iterator[str]:
    yield f"<h3>{_text(played.id)}</h3><p>{_text(ending(played))}</p>"
    yield '<div class="turns">' + "".join(map(_box, played.timeline or ())) + "</div>"


def _box(step: Step) -> str:
    marks = [step.effect, *["advised"] * bool(step.advice), *["warned"] * bool(step.warnings)]
    facts = {step.effect: step.calls or ["text"], "advice": step.advice, "warnings": step.warnings}
    title = "; ".join(f"{name}: {', '.join(values)}" for name, values in facts.items() if values)
    return f'<span class="{" ".join(marks)}" title="{_text(title)}">{step.number}</span>'
