"""The SDK examples, on the real SDKs over a mock transport."""

import json
from itertools import count, cycle, repeat

import anthropic
import httpx2
import openai
import pytest

from examples import anthropic_sdk, openai_sdk
from guard import Guard, Policy, RunStopped, is_reminder

OVERLOADED, CUT_SHORT, ANSWER = object(), object(), []


def lookup(id):
    return "order_status", {"id": id}


class Provider:
    """Plays a script, each step a list of calls. A reply is 110 tokens, 60 of them cached."""

    def __init__(self):
        self.requests, self.ids = [], count()
        self.client = self.sdk(
            api_key="unused",
            base_url="http://provider.invalid",
            http_client=httpx2.Client(transport=httpx2.MockTransport(self.respond)),
        )

    def ask(self, script, **policy):
        self.script, self.run = iter(script), Guard.from_url("memory://").start("r", Policy(**policy))
        return self.example.ask(self.client, "model", self.run, "Where is my order?")

    def stop(self, script, **policy):
        with pytest.raises(RunStopped) as stop:
            self.ask(script, **policy)
        return str(stop.value.verdict)

    def respond(self, request):
        body = json.loads(request.content)
        if not self.is_legal(body["messages"]):
            return httpx2.Response(400, json={"error": {"message": "results must follow their calls"}})
        if (step := next(self.script)) is OVERLOADED:
            return httpx2.Response(503, headers={"retry-after-ms": "1"}, json={})
        self.requests.append(body)
        is_text = step is CUT_SHORT or body.get("tool_choice") in ("none", {"type": "none"})
        calls = [] if is_text else [(f"call_{next(self.ids)}", *call) for call in step]
        return httpx2.Response(200, json=self.reply(calls, step is CUT_SHORT))

    def is_legal(self, messages):
        waiting = set()
        for kind, value in self.parts(messages):
            if kind == "result" and value in waiting:
                waiting.remove(value)
            elif kind == "result" or waiting:
                return False
            elif kind == "calls":
                waiting = set(value)
        return not waiting

    def texts(self):
        return [value for kind, value in self.parts(self.requests[-1]["messages"]) if kind == "text"]


class OpenAI(Provider):
    sdk, example = openai.OpenAI, openai_sdk

    def parts(self, messages):
        for message in messages:
            if message["role"] == "assistant":
                yield "calls", [call["id"] for call in message["tool_calls"]]
            elif message["role"] == "tool":
                yield "result", message["tool_call_id"]
            else:
                yield "text", message["content"]

    def failures(self):
        return sum(str(it["content"]).startswith("Error") for it in self.requests[-1]["messages"])

    def reply(self, calls, is_cut):
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in calls
        ]
        message = {"role": "assistant", "content": None if calls else "Shipped.", "tool_calls": made or None}
        reason = "length" if is_cut else "tool_calls" if calls else "stop"
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 60},
        }
        return {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


class Anthropic(Provider):
    sdk, example = anthropic.Anthropic, anthropic_sdk

    def parts(self, messages):
        for message in messages:
            if message["role"] == "assistant":
                yield "calls", [block["id"] for block in message["content"]]
                continue
            for block in message["content"]:
                yield ("text", block["text"]) if block["type"] == "text" else ("result", block["tool_use_id"])

    def failures(self):
        return sum(
            block.get("is_error", 0) for it in self.requests[-1]["messages"] for block in it["content"]
        )

    def reply(self, calls, is_cut):
        made = [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in calls]
        return {
            "content": made or [{"type": "text", "text": "Shipped."}],
            "stop_reason": "max_tokens" if is_cut else "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 40, "output_tokens": 10, "cache_read_input_tokens": 60},
        }


@pytest.fixture(params=[OpenAI, Anthropic])
def provider(request):
    provider = request.param()
    with provider.client:
        yield provider


def test_a_healthy_run_counts_cached_tokens_once(provider):
    assert provider.ask([[lookup("A-1"), lookup("A-2")], ANSWER]) == "Shipped."
    snapshot = provider.run.snapshot()
    assert (snapshot.verdict.outcome, snapshot.turns, snapshot.tokens) == ("completed", 2, 220)
    assert (provider.texts(), provider.failures()) == (["Where is my order?"], 0)


def test_a_stall_is_reminded_and_then_stopped(provider):
    assert provider.stop(cycle([[lookup("A-1")], [lookup("A-2")]])) == "stuck/no_progress"
    assert (len(provider.requests), sum(map(is_reminder, provider.texts()))) == (10, 2)


def test_the_provider_refuses_text_before_a_result(provider):
    provider.ask([[lookup("A-1")], ANSWER])
    question, call, result = provider.requests[-1]["messages"]
    client = provider.client
    api = client.chat.completions if isinstance(provider, OpenAI) else client.messages
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="must follow"):
        api.create(model="model", max_tokens=1, messages=[question, call, question, result])


def test_hidden_retries_are_counted(provider):
    script = [OVERLOADED, OVERLOADED, [lookup("A-1")], OVERLOADED, ANSWER]
    assert provider.ask(script) == "Shipped."
    assert provider.run.snapshot().provider_retries == 3
    assert provider.stop(script, max_provider_retries=2) == "budget_exhausted/provider_retries"


def test_spending_is_charged_before_tools_run(provider, monkeypatch):
    monkeypatch.setattr(provider.example, "execute", lambda *call: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        provider.ask([[lookup("A-1")]])
    assert provider.run.snapshot().tokens == 110
    assert provider.stop([[lookup("A-1")]], max_tokens=100) == "budget_exhausted/tokens"


def test_the_last_turn_asks_for_an_answer(provider):
    assert provider.ask(repeat([lookup("A-1")]), max_turns=4) == "Shipped."
    _, reminder, request = provider.texts()
    assert (is_reminder(reminder), "No turns are left" in request) == (True, True)
    assert provider.run.snapshot().verdict.outcome == "completed"


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (("refund", {}), "unknown_tool"),
        (("order_status", {}), "invalid_arguments"),
        (lookup("Z"), "not_found"),
    ],
)
def test_failures_reach_the_model_and_the_guard(provider, call, code):
    assert provider.stop(repeat([call])) == "stuck/repeated_root_cause"
    assert (provider.failures(), f"`{code}`" in provider.texts()[-1]) == (2, True)


def test_a_reply_cut_short_is_not_an_answer(provider):
    with pytest.raises(RuntimeError, match="cut short"):
        provider.ask([CUT_SHORT])
    assert (provider.run.snapshot().verdict.outcome, provider.run.snapshot().tokens) == ("failed", 110)
