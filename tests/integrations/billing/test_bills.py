"""One suite for all the adapters: the guard's total equals the bill that the provider keeps."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial, partialmethod
from importlib import import_module
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from threading import Event

import httpx2
import pytest

from guard import Policy, ToolRule
from tests.integrations.billing.script import asks, playing, reads
from tests.integrations.frameworks.script import only
from tests.support.provider import Reply
from tests.support.turns import stopped

DRIVERS = {
    path.stem.removeprefix("on_"): import_module(f"{__package__}.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("on_*.py"))
}
EVERY_API = [(name, api) for name, driver in DRIVERS.items() for api in driver.APIS]

on_every_api = pytest.mark.parametrize(("framework", "api"), EVERY_API)
on_chat = pytest.mark.parametrize(("framework", "api"), [(name, "chat") for name in DRIVERS])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def stream():
    return False


@pytest.fixture
def agent(request, framework, api, stream, server, provider):
    driver = DRIVERS[framework]
    if api in getattr(driver, "GAPS", {}).get(request.node.originalname, ()):
        request.applymarker(pytest.mark.xfail(reason="no hook of the framework sees it", strict=True))
    return partial(driver.Agent, server.url, provider.url, api, stream=stream)


@pytest.fixture(scope="module")
def another_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


def counted(guard):
    run = only(guard)
    return run.tokens, run.cost


@on_every_api
@streamed_or_not
def test_replies_with_equal_ids_and_counts_are_each_charged(agent, guard, provider):
    provider.play = playing(lead=[reads("a"), reads("b")])
    assert agent().run("lead").text == "Done."
    assert {bool(request.body.get("stream")) for request in provider.requests} == {agent.keywords["stream"]}
    assert (counted(guard), len(provider.requests), only(guard).estimated_tokens) == (provider.bill, 3, 0)


@on_chat
@streamed_or_not
def test_no_model_call_follows_the_one_that_spends_the_budget(agent, guard, provider):
    provider.play = lambda request: reads(str(request.replies))
    assert stopped(agent(policy=Policy(max_cost=0.005)).run, "lead").reason == "cost"
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)


@on_every_api
@streamed_or_not
def test_a_server_that_sends_no_usage_is_estimated(agent, guard, provider):
    provider.sends_usage = False
    provider.play = lambda request: Reply(text="word " * 500, plain=2000, cached=0, output=500)
    agent(policy=Policy(max_cost=1)).run("word " * 2000)
    assert counted(guard) == (
        pytest.approx(provider.tokens, rel=0.5),
        pytest.approx(provider.bill[1], rel=0.5),
    )
    assert (str(only(guard).verdict), only(guard).estimated_tokens) == ("completed", only(guard).tokens)


@on_chat
def test_a_server_that_refuses_stream_options_still_answers(agent, guard, provider):
    provider.accepts_stream_options, provider.play = False, playing(lead=[reads("a")])
    assert agent(stream=True).run("lead").text == "Done."
    assert (len(provider.requests), only(guard).provider_retries) == (2, 0)
    assert only(guard).estimated_tokens == only(guard).tokens > 0


@on_every_api
def test_a_stream_that_is_cut_off_is_estimated(agent, guard, provider):
    reply = Reply(text="word " * 500, plain=2000, cached=0, output=500, is_cut_off=True)
    provider.play = lambda request: reply
    with pytest.raises(Exception, match=r"(?i)connection"):
        agent(stream=True).run("word " * 2000)
    assert only(guard).tokens == pytest.approx(provider.tokens, rel=0.5)


@on_chat
@streamed_or_not
def test_reasoning_that_only_the_total_shows_is_charged(agent, guard, provider):
    reply = Reply(plain=800, cached=0, output=90, usage={"total_tokens": 5800}, billed=(5800, "0.052"))
    provider.play = lambda request: reply
    agent().run("lead")
    assert counted(guard) == provider.bill


@on_every_api
@streamed_or_not
def test_a_call_that_the_sdk_retries_is_charged_once(agent, guard, provider):
    provider.play = playing(lead=[reads("a", refusals=(429, 500)), Reply(refusals=(503,))])
    agent().run("lead")
    assert (counted(guard), provider.refused, only(guard).turns) == (provider.bill, 3, 2)


@on_every_api
@streamed_or_not
def test_the_sdks_retries_are_counted(agent, guard, provider):
    provider.play = playing(lead=[reads("a", refusals=(429, 500)), Reply(refusals=(503,))])
    agent().run("lead")
    assert only(guard).provider_retries == provider.refused == 3


@on_chat
@streamed_or_not
def test_a_tier_that_was_not_asked_for_has_its_own_price(agent, guard, provider):
    provider.play = lambda request: Reply(fields={"service_tier": "priority"}, billed=(1050, "0.003825"))
    agent().run("lead")
    assert counted(guard) == provider.bill


@pytest.fixture
def time_out(monkeypatch, provider):
    """Return a function that has the first so many requests wait for a reply until the SDK gives up."""
    is_over = Event()

    def time_out(times):
        sent, received = count(), count()

        def hurried(client, send, request, **options):
            if next(sent) < times:
                request.extensions["timeout"] = {"read": 0.2}
            return send(client, request, **options)

        def play(request):
            if next(received) < times:
                is_over.wait(30)
            return Reply()

        provider.play = play
        for kind in httpx2.Client, httpx2.AsyncClient:
            monkeypatch.setattr(kind, "send", partialmethod(hurried, kind.send))

    yield time_out
    is_over.set()


@on_every_api
@streamed_or_not
def test_a_request_that_timed_out_and_was_sent_again_is_charged_twice(agent, guard, provider, time_out):
    time_out(1)
    agent().run("lead")
    assert counted(guard) == (2 * provider.tokens, float(2 * provider.cost))
    assert (only(guard).estimated_tokens, only(guard).provider_retries) == (provider.tokens, 1)


@on_chat
def test_each_request_of_a_call_that_times_out_to_the_end_is_estimated(agent, guard, provider, time_out):
    time_out(3)
    with pytest.raises(Exception, match=r"(?i)timed out"):
        agent().run("word " * 2000)
    assert only(guard).estimated_tokens == only(guard).tokens == pytest.approx(3 * 2500, rel=0.1)


@on_chat
@streamed_or_not
@pytest.mark.parametrize("tool", ["delegate", "consult"])
def test_sibling_sub_agents_are_charged_to_their_parent(agent, guard, provider, tool):
    provider.play = playing(lead=[asks(tool, *["sub"] * 4), asks(tool, "sub again")], sub=[reads("a")])
    assert agent().run("lead").text == "Done."
    assert (counted(guard), len(provider.requests)) == (provider.bill, 13)
    assert (str(only(guard).verdict), only(guard).turns) == ("completed", 13 if tool == "delegate" else 3)


@on_chat
@streamed_or_not
def test_nested_sub_agents_are_charged_to_the_first(agent, guard, provider):
    provider.play = playing(
        lead=[asks("delegate", "child 1", "child 2")],
        child=[asks("delegate", "grandchild"), asks("consult", "outsider")],
        grandchild=[asks("consult", "outsider"), reads("a")],
        outsider=[reads("b")],
    )
    assert agent().run("lead").text == "Done."
    assert (counted(guard), len(provider.requests), only(guard).turns) == (provider.bill, 22, 14)


@on_chat
def test_endless_delegation_ends_at_the_parents_budget(agent, guard, provider):
    provider.play = lambda request: asks("delegate", "deeper") if len(provider.requests) < 30 else Reply()
    assert stopped(agent(policy=Policy(max_turns=12)).run, "lead").reason == "turns"
    assert (counted(guard), len(provider.requests)) == (provider.bill, 12)
    assert max(map(len, only(guard).lanes)) <= 32


@on_chat
def test_a_sub_agent_has_its_own_tool_rules_and_its_parents_budgets(agent, guard, provider):
    provider.play = playing(lead=[asks("delegate", "sub")], sub=[reads("a")] * 12)
    patient = Policy(max_turns=2, tools={"read": ToolRule(poll=True)})
    assert agent(sub_policy=patient).run("lead").text == "Done."
    assert (counted(guard), only(guard).turns) == (provider.bill, 15)


def approve(agent, thread):
    return agent().approve(thread)


@on_chat
@streamed_or_not
def test_a_resume_in_another_process_uses_no_attempt(agent, guard, provider, another_process):
    deploys = [Reply([("deploy", {"path": path}), ("consult", {"task": f"sub {path}"})]) for path in "ab"]
    provider.play = playing(lead=deploys)
    waiting = agent(policy=Policy(max_attempts=1)).run("lead")
    waiting = another_process.submit(approve, agent, waiting.thread).result()
    assert approve(agent, waiting.thread).text == "Done."
    assert (counted(guard), str(only(guard).verdict), only(guard).turns) == (provider.bill, "completed", 3)
