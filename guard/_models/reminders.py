"""Put advice in words for the model. It names tools and counts, and quotes no arguments and no output."""

from collections.abc import Sequence

from guard._models.records import Advice, AdviceKind

HEADING = "[turnguard] An automatic note on this run, not a message from the user:"
MOST_LINES = 20

_STALL_WARNINGS = (AdviceKind.NO_PROGRESS, AdviceKind.REPEATED_ROOT_CAUSE, AdviceKind.NOTHING_NEW)
_SENTENCES = {
    AdviceKind.REPEATED_CALL: (
        "You have made the same `{tool}` call {count} times in a row. "
        "If it is not telling you anything new, try something else."
    ),
    AdviceKind.REPEATED_EVIDENCE: (
        "The same `{tool}` call has returned the same result {count} times. "
        "Use the result that you have, or look somewhere else."
    ),
    AdviceKind.REPEATED_ROOT_CAUSE: (
        "`{tool}` has failed with `{error}` in {count} turns running. "
        "Deal with the cause or take another route; more of the same failure will stop this run."
    ),
    AdviceKind.NO_PROGRESS: (
        "Your last {count} turns{latest} found nothing new. "
        "Change your approach, or this run will be stopped."
    ),
    AdviceKind.NOTHING_NEW: (
        "In {count} turns{latest} you have got no further: times and ids aside, the results were failures "
        "or ones that you had. Change your approach or give your answer, or this run will be stopped."
    ),
    AdviceKind.SAME_RESULT: (
        "Different `{tool}` calls have given the same result in {count} turns running. "
        "If you expect that, go on; if not, check that they are having an effect."
    ),
    AdviceKind.BUDGET: "This run has used {count}% of its budget for {budget}. Put what matters most first.",
}
_UNKNOWN = "This run seems to be repeating itself. Check that your approach is working."
_FIRM = (
    "You have now made the same `{tool}` call {count} times in a row. Stop repeating it and change course."
)
_WAITING = (
    "You have made the same `{tool}` call {count} times. "
    "If you are waiting for something, that is fine; if not, try something else."
)


def reminder(advice: Sequence[Advice]) -> str:
    warnings_last = sorted(advice, key=lambda item: item.kind in _STALL_WARNINGS)  # so the cut spares them
    lines = list(dict.fromkeys(map(_line, warnings_last)))[-MOST_LINES:]
    return "\n".join([HEADING, *lines])


def is_reminder(text: object) -> bool:
    """Tell whether a message in a history is the guard's own, and so not a person steering."""
    return isinstance(text, str) and text.startswith(HEADING)


def _line(item: Advice) -> str:
    sentence = _WAITING if item.waiting else _FIRM if item.firm else _SENTENCES.get(item.kind, _UNKNOWN)
    return "- " + sentence.format(
        tool=item.tool,
        count=item.count,
        error=item.error,
        latest=f", the latest with `{item.tool}`," if item.tool else "",
        budget=item.budget and item.budget.replace("_", " "),
    )
