"""Streams that break off or are left, and replies that come in small pieces."""

from contextlib import suppress

import pytest

from guard.providers import whole_reply
from tests.conversation.loops import LOOPS, Anthropic, Chat
from tests.conversation.test_formats import both_faces, order
from tests.support.provider import Reply


@both_faces
@pytest.mark.parametrize("kind", LOOPS)
def test_a_broken_stream_is_charged_at_once_and_then_retried(start, provider, kind):
    provider.play = lambda request: Reply(text="word " * 80, is_cut_off=not provider.requests)
    loop = start(kind, streams=True)
    loop.before()
    with suppress(Exception):  # each SDK has its own error, and boto3 has none
        loop.ask()
    assert (loop.guarded.snapshot().estimated_tokens >= 100, loop.chat.is_answer) == (True, False)
    loop.run()
    assert (loop.chat.verdict.turns, loop.guarded.snapshot().provider_retries) == (1, 1)


@pytest.mark.parametrize("events_read", [0, 1])
def test_the_next_before_settles_a_stream_that_was_left(start, events_read):
    loop = start(streams=True)
    loop.before()
    with loop.call() as source:
        stream = loop.chat.stream(source)
        for _ in range(events_read):
            next(stream)
        loop.messages.append(loop.user("No, the other one."))
        loop.before()
        run = loop.guarded.snapshot()
        with suppress(StopIteration):
            list(stream)
    assert (run.turns, run.provider_retries, run.tokens > 0) == (2, 0, True)
    assert loop.guarded.snapshot().tokens == run.estimated_tokens


@pytest.mark.parametrize("kind", [Chat, Anthropic])
def test_the_stream_helper_of_an_sdk_is_charged_once(start, provider, kind):
    provider.play = lambda request: order(1, 2)
    loop = start(kind)
    loop.before()
    api = loop.client.chat.completions if kind is Chat else loop.client.messages
    options = {"stream_options": {"include_usage": True}} if kind is Chat else {"max_tokens": 9}
    with api.stream(model=loop.model, messages=loop.messages, **options) as stream:
        list(loop.chat.stream(stream))
        final = stream.get_final_completion() if kind is Chat else stream.get_final_message()
    assert (loop.chat.after(final), loop.calls(loop.chat.reply)) == (False, loop.calls(final))
    assert loop.guarded.snapshot().tokens == provider.tokens


def test_chat_deltas_are_joined():
    def call(index, arguments, **first):
        return {"tool_calls": [{"index": index, "function": {"arguments": arguments}} | first]}

    deltas = [
        {"role": "assistant", "reasoning_content": "Two "},
        {"role": "assistant", "reasoning_content": "orders.", "content": None},
        call(0, "", id="a"),
        call(1, '{"id"', id="b"),
        call(0, "{}", id=""),
        call(1, ": 2}"),
        call(1, "{}", id="c"),  # some servers number all calls alike
    ]
    [choice] = whole_reply([{"choices": [{"delta": delta}]} for delta in deltas])["choices"]
    calls = [(it["id"], it["function"]["arguments"]) for it in choice["message"]["tool_calls"]]
    assert calls == [("a", "{}"), ("b", '{"id": 2}'), ("c", "{}")]
    assert (choice["message"]["role"], choice["message"]["reasoning_content"]) == ("assistant", "Two orders.")


def test_anthropics_thinking_keeps_its_signature():
    def block(index, start, kind, name, *pieces):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in pieces:
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}

    events = [
        {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 5}}},
        *block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", "H", "m."),
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}},
        *block(1, {"type": "text", "text": ""}, "citations_delta", "citation", "a", "b"),
        *block(2, {"type": "tool_use", "input": {}}, "input_json_delta", "partial_json", "", '{"id"', ": 1}"),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
    ]
    assert whole_reply(events) == {
        "type": "message",
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "s"},
            {"type": "text", "text": "", "citations": ["a", "b"]},
            {"type": "tool_use", "input": {"id": 1}},
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 5, "output_tokens": 7},
    }


def test_geminis_signed_parts_are_kept_apart():
    thought, signed = {"text": "Hm.", "thought": True}, {"text": "", "thoughtSignature": "s"}
    parts = [thought, {"text": "It has "}, {"text": "shipped."}, signed]
    [candidate] = whole_reply([{"candidates": [{"content": {"parts": [it]}}]} for it in parts])["candidates"]
    assert candidate["content"]["parts"] == [thought, {"text": "It has shipped."}, signed]


def test_bedrocks_deltas_are_joined():
    deltas = [
        *((0, {"reasoningContent": it}) for it in ({"text": "H"}, {"text": "m."}, {"signature": "s"})),
        *((1, {"text": it}) for it in ("It has ", "shipped.")),
        *((2, {"toolUse": {"input": it}}) for it in ('{"id"', ": 1}")),
    ]
    events = [{"contentBlockDelta": {"contentBlockIndex": index, "delta": it}} for index, it in deltas]
    assert whole_reply(events)["output"]["message"]["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}},
        {"text": "It has shipped."},
        {"toolUse": {"input": {"id": 1}}},
    ]


@both_faces
def test_an_answer_counts_once_if_its_reader_leaves_at_the_last_event(start, provider):
    loop = start(Anthropic, streams=True)
    loop.before()
    events = loop.chat.stream(loop.wait(loop.call()))
    while loop.wait(anext(events) if loop.runner else next(events)).type != "message_stop":
        pass
    loop.wait(events.aclose() if loop.runner else events.close())
    assert (loop.guarded.snapshot().tokens, loop.chat.verdict) == (provider.tokens, None)
    assert loop.wait(loop.chat.after(loop.chat.reply))
    assert loop.chat.verdict.tokens == provider.tokens
