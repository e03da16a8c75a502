"""Pydantic AI under engines that replay a workflow: the guard refuses, and its advice works."""

import asyncio
import shutil
from datetime import timedelta

import pytest
from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent, UserError
from pydantic_ai.durable_exec import dbos, temporal
from temporalio import activity, workflow
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from guard.integrations import guarded
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.frameworks.on_pydantic_ai import Scripted
from tests.integrations.frameworks.script import Reply, call, only, playing, read


def reader(*capabilities):
    model = Scripted(playing(Reply([call("read", "a")])))
    return Agent(model, name="reader", tools=[read], capabilities=capabilities)


def outcome(guard):
    run = only(guard)
    return run.id, str(run.verdict), run.turns, run.tokens


@pytest.fixture
def engine(tmp_path):
    DBOS(config={"name": "turnguard-test", "system_database_url": f"sqlite:///{tmp_path}/dbos.sqlite"})
    yield
    DBOS.destroy(destroy_registry=True)


@pytest.mark.parametrize(
    ("durability", "step"), [(dbos.DBOSDurability, "step"), (temporal.TemporalDurability, "activity")]
)
def test_a_durable_agent_is_refused_as_it_is_built(guard, durability, step):
    with pytest.raises(UserError, match=f"GuardCapability.* invoke it inside one {step}, under `guarded"):
        reader(GuardCapability(guard), durability())


@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize("wrapper", [dbos.DBOSAgent, temporal.TemporalAgent])
def test_the_older_wrappers_are_refused_too(guard, wrapper):
    with pytest.raises(UserError, match="would report its turns again"):
        wrapper(reader(GuardCapability(guard)))


def test_a_guard_that_is_added_within_a_workflow_is_refused(guard, engine):
    agent = reader(dbos.DBOSDurability())

    @DBOS.workflow()
    async def work():
        await agent.run("Go.", capabilities=[GuardCapability(guard)])

    DBOS.launch()
    with pytest.raises(UserError, match="would report its turns again"):
        asyncio.run(work())
    assert list(guard.runs()) == []


def test_an_agent_inside_a_dbos_step_is_charged_once_through_a_replay(guard, engine):
    agent, passes = reader(GuardCapability(guard)), []

    @DBOS.step()
    def ask(run_id):
        with guarded(run_id):
            return asyncio.run(agent.run("Go.")).output

    @DBOS.workflow()
    def work():
        passes.append(ask("ticket-42"))

    DBOS.launch()
    with SetWorkflowID("ticket-42"):
        work()
    DBOS.fork_workflow("ticket-42", start_step=2).get_result(polling_interval_sec=0.05)
    assert (passes, outcome(guard)) == (["Done."] * 2, ("ticket-42", "completed", 2, 220))


@workflow.defn
class Ticket:
    @workflow.run
    async def run(self) -> str:
        return await workflow.execute_activity("ask", start_to_close_timeout=timedelta(seconds=20))


@pytest.mark.skipif(not shutil.which("temporal"), reason="needs the temporal command")
def test_an_agent_inside_a_temporal_activity_is_charged_once_through_a_replay(guard):
    @activity.defn
    async def ask() -> str:
        with guarded(activity.info().workflow_id):
            return (await reader(GuardCapability(guard)).run("Go.")).output

    async def main():
        server = await WorkflowEnvironment.start_local(dev_server_existing_path=shutil.which("temporal"))
        replaying = {"max_cached_workflows": 0, "workflow_runner": UnsandboxedWorkflowRunner()}
        async with (
            server,
            Worker(server.client, task_queue="q", workflows=[Ticket], activities=[ask], **replaying),
        ):
            return await server.client.execute_workflow(Ticket.run, id="ticket-42", task_queue="q")

    assert (asyncio.run(main()), outcome(guard)) == ("Done.", ("ticket-42", "completed", 2, 220))
