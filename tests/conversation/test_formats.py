"""What holds for every SDK, streamed or not."""

from itertools import pairwise

import pytest

from guard import Policy, RunStopped
from guard._models.reminders import HEADING
from tests.conversation.loops import LOOPS
from tests.support.provider import Reply

pytestmark = [
    pytest.mark.parametrize("kind", LOOPS),
    pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"]),
]
both_faces = pytest.mark.parametrize("face", ["sync", "async"])
CUT_OFF = {
    "chat": {
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": "It"}, "finish_reason": "length"}
        ]
    },
    "responses": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
    "messages": {"stop_reason": "max_tokens"},
    "gemini": {
        "candidates": [
            {"content": {"role": "model", "parts": [{"text": "It"}]}, "finishReason": "MAX_TOKENS"}
        ]
    },
    "bedrock": {"stopReason": "max_tokens"},
}


def order(*ids):
    return Reply([("order", {"id": id}) for id in ids])


@both_faces
def test_a_healthy_run_is_billed_as_the_provider_bills_it(start, provider, kind, streams):
    provider.play = lambda request: order(request.replies, -1) if request.replies < 4 else Reply()
    loop = start(kind, streams)
    loop.run()
    run = loop.guarded.snapshot()
    assert (str(loop.chat.verdict), run.turns, run.estimated_tokens) == ("completed", 5, 0)
    assert (run.tokens, run.cost) == pytest.approx(provider.bill)
    assert "steered" not in [event.kind for event in loop.guarded.events()]


@both_faces
def test_a_stall_is_reminded_without_changing_what_was_sent_and_then_stopped(start, provider, kind, streams):
    provider.play = lambda request: order(request.replies % 2)
    loop = start(kind, streams)
    with pytest.raises(RunStopped) as stop:
        loop.run()
    sent = [request.messages for request in provider.requests]
    assert (str(loop.chat.verdict), len(sent), str(sent[-1]).count(HEADING)) == ("stuck/no_progress", 10, 2)
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    assert (stop.value.messages, stop.value.output) == (loop.messages, None)


def test_a_stop_leaves_a_history_that_the_provider_accepts(start, provider, kind, streams):
    provider.play = lambda request: order(1, 2) if not request.replies else Reply()
    loop = start(kind, streams, Policy(max_tokens=10))
    with pytest.raises(RunStopped, match="tokens") as stop:
        loop.run()
    loop.messages = stop.value.messages
    loop.start(loop.guard.start("again", Policy(max_tokens=10), continues="r"))
    with pytest.raises(RunStopped) as stop:
        loop.run()
    assert stop.value.output == "Done."
    assert str(provider.requests[-1].messages).count("stopped before this call") == 2


def test_a_reply_that_is_cut_off_is_no_answer(start, provider, kind, streams):
    provider.play = lambda request: Reply(fields=CUT_OFF[request.api])
    loop = start(kind, streams)
    assert (loop.step(), loop.guarded.snapshot().verdict) == (False, None)


def test_failures_are_told_by_their_prefix(start, provider, kind, streams):
    provider.play = lambda request: order(request.replies)
    loop = start(kind, streams)
    loop.tool = lambda arguments: "Error: the database is away"
    with pytest.raises(RunStopped, match="repeated_root_cause"):
        loop.run()


def test_missing_usage_is_estimated(start, provider, kind, streams):
    provider.sends_usage, provider.play = False, lambda request: Reply(text="word " * 80)
    loop = start(kind, streams)
    loop.messages = [loop.user("word " * 800)]
    loop.run()
    run = loop.guarded.snapshot()
    assert run.tokens == run.estimated_tokens == pytest.approx(1100, rel=0.05)
