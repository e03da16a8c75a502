"""A spent shared budget, in all the frameworks."""

import pytest

from guard import BudgetSpent, Policy, SharedBudget, admin
from guard.integrations import guarded
from tests.integrations.frameworks.script import Reply, only, playing, reading

CALL = 110
"""The tokens of each scripted reply."""


def allowing(calls):
    budget = SharedBudget("tenant", "total", max_tokens=calls * CALL, name="plan")
    return Policy(shared=[budget], cache_read_weight=1)


@pytest.fixture(autouse=True)
def _in_a_tenants_run():
    with guarded("ticket-42", labels={"tenant": "acme"}):
        yield


@pytest.fixture
def budget(guard):
    return guard.budget("plan", "acme")


def refused(call, *arguments, **options):
    with pytest.raises(BudgetSpent) as spent:
        call(*arguments, **options)
    return spent.value.messages


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_goes_on_from_its_messages_once_the_limit_is_raised(agent, guard, budget, stream):
    sent = []

    def new():
        return agent(lambda seen: sent.append(seen) or reading("a", "b", "c")(seen), allowing(2))

    messages = refused(new().run, "Go.", stream=stream)
    messages = refused(new().resume, refused(new().resume, messages))
    assert (len(sent), only(guard).verdict, only(guard).waiting_for) == (2, None, "plan")
    budget.set(max_tokens=4 * CALL)  # which the answer uses up
    assert new().resume(messages).text == "Done."
    run = only(guard)
    assert (str(run.verdict), run.turns, run.tokens, budget.status().tokens) == ("completed", 4, 440, 440)
    assert [message.role for message in sent[-1]] == ["user", *["assistant", "tool"] * 3]
    assert [entry.count for entry in admin.evidence(guard.run(run.id))] == [1, 1, 1]
    assert "steered" not in [event.kind for event in guard.run(run.id).events()]


def test_an_answer_that_overdraws_the_budget_completes(agent, guard, budget):
    assert agent(playing(Reply(usage=(900, 100, 0))), allowing(1)).run("Go.").text == "Done."
    assert (str(only(guard).verdict), budget.status().tokens) == ("completed", 1000)


def test_a_refused_start_hands_back_the_question(agent, guard, budget):
    guard.start("earlier", allowing(9), {"tenant": "acme"})
    budget.set(max_runs=1)
    sent = []
    messages = refused(agent(sent.append, allowing(9)).run, "Go.")
    assert (sent, only(guard).id) == ([], "earlier")
    budget.unset()
    assert agent(lambda seen: sent.append(seen) or Reply(), allowing(9)).resume(messages).text == "Done."
    assert (sent, budget.status().runs) == ([[("user", "Go.")]], 2)


def test_a_sub_agents_refusal_reaches_the_caller_with_the_parents_messages(agent, guard, budget):
    live = []

    def model(seen):
        if seen[0].text == "sub":
            return reading("a", "b")(seen)
        live.append(only(guard))
        return Reply() if seen[-1].text == "Done." else Reply([("delegate", {"lane": ""})])

    messages = refused(agent(model, allowing(2)).run, "Go.")
    assert (only(guard).tokens, only(guard).waiting_for) == (220, "plan")
    budget.set(max_tokens=9 * CALL)
    assert agent(model, allowing(2)).resume(messages).text == "Done."
    run = only(guard)
    assert (str(run.verdict), run.lanes["main"].turn, run.tokens) == ("completed", 3, 770)
    assert budget.status().tokens == 770
    # The refused sub-agent never comes back, and must not hold the clock.
    assert [(run.paused, run.waiting_for) for run in live] == [(False, None)] * 3
