"""The SDK examples, on the real SDKs against the provider on loopback."""

import anthropic
import openai
import pytest

from examples import anthropic_sdk, openai_sdk
from guard import Guard, Policy, RunStopped
from tests.support.provider import MODELS, Provider, Reply


@pytest.fixture
def run():
    return Guard.from_url("memory://").start("r", Policy(max_turns=12))


@pytest.fixture(params=["chat", "messages"])
def ask(request, run, capsys):
    """Play a model that looks up the order with `id(replies)`, until that is `None` or it may not."""

    def ask(id):
        def play(asked):
            may_call = "none" not in str(asked.body["tool_choice"]) and id(asked.replies)
            return Reply([("order_status", {"id": id(asked.replies)})]) if may_call else Reply()

        with Provider() as provider:
            provider.play = play
            if request.param == "chat":
                example, client = openai_sdk, openai.OpenAI(base_url=f"{provider.url}/v1", api_key="-")
            else:
                example, client = anthropic_sdk, anthropic.Anthropic(base_url=provider.url, api_key="-")
            return example.ask(client, MODELS[request.param], run, "Where?") or capsys.readouterr().out

    return ask


def test_a_healthy_run(ask, run):
    assert ask(["A-1", "A-2", None].__getitem__) == "Done."
    assert (str(run.snapshot().verdict), run.snapshot().tokens) == ("completed", 3150)


def test_a_stall_is_stopped(ask):
    with pytest.raises(RunStopped, match="no_progress"):
        ask(lambda replies: f"A-{1 + replies % 2}")


def test_failures_reach_the_guard(ask):
    with pytest.raises(RunStopped, match="repeated_root_cause"):
        ask(lambda replies: f"Z-{replies}")


def test_the_last_turn_asks_for_an_answer(ask, run, monkeypatch):
    for example in openai_sdk, anthropic_sdk:
        monkeypatch.setattr(example, "ORDERS", {f"B-{n}": f"in depot {n}" for n in range(12)})
    assert (ask(lambda replies: f"B-{replies}"), run.snapshot().turns) == ("Done.", 12)
