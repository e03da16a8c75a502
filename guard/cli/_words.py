"""Put figures, verdicts and events in words for an operator."""

from datetime import datetime, timedelta

from guard import Event, EventKind, Outcome, Reason, Verdict
from guard.admin import BUDGETS

_WHY = {budget.reason: budget.explanation for budget in BUDGETS} | {
    Reason.UNPRICED: "it has a dollar budget, but reported tokens without a cost",
    Reason.REPEATED_ROOT_CAUSE: "the same failure came back turn after turn",
    Reason.NO_PROGRESS: "its turns had stopped finding anything new",
    Reason.NOTHING_NEW: "its turns brought only noise, repeats or failures",
}


def printable(text: str) -> str:
    """Spell out control characters, so that users' text can't drive a terminal or break a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def compact(count: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def duration(span: timedelta) -> str:
    minutes, seconds = divmod(max(0, round(span.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (seconds, "s")]
    first = next((index for index, (count, _) in enumerate(parts) if count), 3)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count) or "0s"


def clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}Z"


def pairs(labels: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())


def sentence(verdict: Verdict) -> str:
    after = f"after {plural(verdict.turns, 'turn')} and {duration(verdict.elapsed)}"
    if verdict.reason:
        where = f" in lane {verdict.lane}" if verdict.lane not in (None, "main") else ""
        why = _WHY.get(verdict.reason, "of a rule that a later release has added")
        stall = f": {verdict.explanation}" if verdict.explanation else ""
        return f"Stopped{where} {after}, because {why} ({verdict}){stall}."
    if verdict.outcome == Outcome.COMPLETED:
        return f"Completed {after}."
    how = "Cancelled" if verdict.outcome == Outcome.CANCELLED else f"Ended as {verdict.outcome}"
    return f"{how} by {verdict.worker} {after}" + (f": {verdict.note}" if verdict.note else ".")


def happening(event: Event) -> str:
    """Return what an event says, beyond its kind."""
    details = event.details
    if event.kind == EventKind.TERMINATED:
        outcome = "/".join(filter(None, (details["outcome"], event.reason)))
        return ": ".join(filter(None, (outcome, details.get("note"), event.explanation)))
    if event.explanation:
        return f"{event.reason}: {event.explanation}"
    if event.kind == EventKind.EXTENDED:
        return pairs(details)
    if event.kind == EventKind.REPUBLISHED:
        return f"its message was lost, or is late (x{details['count']})"
    if event.reason == Reason.SHARED_BUDGET_SPENT and event.kind == EventKind.PAUSED:
        return f"waits for {details['budget']}"
    if "unit" in details:
        counter = " ".join(filter(None, (details["budget"], details.get("value"))))
        is_spent = event.reason == Reason.SHARED_BUDGET_SPENT
        return f"{counter}: {details['unit']} at {details['percent']}%" + ", spent" * is_spent
    if "percent" in details:
        return f"{event.reason} at {details['percent']}%"
    if "budget" in details:
        return f"{details['budget']} at {details['count']}%"
    if "count" in details:
        subject = " ".join(filter(None, (details.get("tool"), details.get("error"))))
        return f"{event.reason} x{details['count']}" + (f" ({subject})" if subject else "")
    return event.reason or ""
