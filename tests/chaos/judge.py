"""Holds one run's record against its script, and against what the guard has stored."""

from tests.chaos.plan import ASKS_AT, SCRIPTS
from tests.chaos.record import only


def complaints(script, notes, snapshot, events):
    for check in (
        one_verdict,
        one_chain,
        turns_once,
        tokens_once,
        reminders_once,
        waits_for_its_resume,
        resends_only_for_a_loss,
    ):
        for complaint in check(script, notes, snapshot, events):
            yield f"{snapshot.id}: {check.__name__}: {complaint}"


def one_verdict(script, notes, snapshot, events):
    if str(snapshot.verdict) != script.verdict:
        yield f"ended as {snapshot.verdict}, not {script.verdict}"
        return
    told = [note.verdict for note in only("told", notes)]
    if not told or any(verdict != snapshot.verdict.model_dump(mode="json") for verdict in told):
        yield f"{snapshot.verdict!r} stands, but callers were told {told}"
    if only("terminated", events) != events[-1:]:
        yield f"its events are {[event.kind for event in events]}"


def one_chain(script, notes, snapshot, events):
    """All who speak of a turn's winner name the same attempt: itself, the next turn, and the verdict."""
    closers = {note.attempt for note in only("sent", notes) if note.closes}
    named = [note.attempt for note in only("answered", notes) if note.won]
    for note in only("attempt", notes):
        if _number(note.checkpoint) != note.number - 1:
            yield f"attempt {note.attempt} went on from {note.checkpoint}"
        named.append(note.checkpoint)
    if verdict := snapshot.verdict:
        named.append(verdict.checkpoint)
        if _number(verdict.checkpoint) != max(map(_number, closers), default=0):
            yield f"the verdict has checkpoint {verdict.checkpoint}"
    winners = set(named) - {None}
    if len(winners) != len(set(map(_number, winners))) or not winners <= closers:
        yield f"{sorted(winners)} won, of {sorted(closers)}"


def turns_once(script, notes, snapshot, events):
    attempts = only("attempt", notes)
    names = [note.attempt for note in attempts]
    numbers = {note.number for note in attempts}
    if len(set(names)) != len(names) or numbers != set(range(1, script.turns + 1)):
        yield f"attempts {names} ran, for {script.turns} turns"
    if any(note.attempt.endswith(f".{script.policy.max_attempts + 1}") for note in attempts):
        yield f"attempts {names} go past max_attempts"
    counted = {counters.turns for counters in (snapshot, snapshot.verdict) if counters}
    if counted != {script.turns}:
        yield f"{counted} were counted, of {script.turns}"


def tokens_once(script, notes, snapshot, events):
    """The count is every acknowledged report once, plus whole unanswered reports at most once each."""
    acknowledged, unanswered = token_reports(notes)
    possible = {sum(acknowledged)}
    for tokens in unanswered:
        possible |= {total + tokens for total in possible}
    if snapshot.tokens not in possible:
        yield f"{snapshot.tokens} counted, with {sum(acknowledged)} acknowledged and {unanswered} unanswered"


def reminders_once(script, notes, snapshot, events):
    texts = {}
    for note in only("attempt", notes):
        due = script.reminders.get(note.number, [])
        if note.advice != due or note.reminder != texts.setdefault(note.number, note.reminder):
            yield f"attempt {note.attempt} was advised {note.advice}, for {due}: {note.reminder!r}"
    logged = [(event.turn, event.reason) for event in only("advice", events)]
    if logged != [(number, kind) for number, kinds in script.reminders.items() for kind in kinds]:
        yield f"the advice logged is {logged}"


def waits_for_its_resume(script, notes, snapshot, events):
    if script is SCRIPTS["asks"]:
        later = (
            note
            for note in notes
            if note.kind == "resuming" or (note.kind == "attempt" and note.number > ASKS_AT)
        )
        if (first := next(later, None)) and first.kind == "attempt":
            yield f"attempt {first.attempt} began before the resume"


def resends_only_for_a_loss(script, notes, snapshot, events):
    """A run has a message out until it pauses or ends. If all were handled, the protocol dropped it."""
    for index, note in enumerate(notes):
        before = notes[:index]
        if note.kind == "sweeping" and not unhandled(before) and not only("told", before):
            is_at_the_pause = script is SCRIPTS["asks"] and note.number in (ASKS_AT, ASKS_AT + 1)
            if note.number > 1 and not is_at_the_pause:  # a producer may be slow to publish the first
                yield "the run fell silent, though the broker had lost no message"


def token_reports(notes):
    """The acknowledged and the unanswered. An answer covers all that its attempt has sent so far."""
    acknowledged, unanswered = set(), set()
    for note in notes:
        if note.kind == "sent":
            unanswered.add((note.attempt, note.closes, note.tokens))
        elif note.kind == "answered":
            acknowledged |= {report for report in unanswered if report[0] == note.attempt}
    return [[report[-1] for report in reports] for reports in (acknowledged, unanswered - acknowledged)]


def was_rescued(notes):
    """Whether the sweep ever published the run when all that it had out had been deleted."""
    deleted = {note.message for note in only("deleted", notes)}
    sweeps = (index for index, note in enumerate(notes) if note.kind == "sweeping")
    return any(out and out <= deleted for out in (unhandled(notes[:index]) for index in sweeps))


def unhandled(notes):
    sent = {note.message for note in notes if note.kind in ("published", "delivered", "deleted")}
    return sent - {note.message for note in only("handled", notes)}


def _number(attempt):
    return int(attempt.split(".")[0]) if attempt else 0
