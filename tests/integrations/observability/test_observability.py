import multiprocessing
import re
import subprocess
import sys
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest
from celery import Celery
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client import CollectorRegistry, generate_latest

from guard import BudgetSpent, Guard, Policy, SharedBudget, Usage
from guard.integrations.logs import log_event
from guard.integrations.opentelemetry import Telemetry
from guard.integrations.prometheus import Metrics
from tests.support.docs import ROOT
from tests.support.fleet import Fleet
from tests.support.servers import free_port, wait_until
from tests.support.turns import failure, stopped


def get_stuck(*hooks, id="secret-id"):
    turn = Guard.from_url("memory://", on_event=hooks).start(id, labels={"tenant": 'a"\n'}).begin()
    stopped(turn.next([failure()]).next([failure()]).end, [failure()], usage=Usage(30, cost=0.25))


def test_logging_and_a_failing_hook_beside_it(caplog):
    caplog.set_level("INFO", "guard.events")
    get_stuck(lambda event: 1 / 0, log_event, id="a\nb")
    records = [record for record in caplog.records if record.name == "guard.events"]
    assert [record.levelname for record in records] == ["INFO", "WARNING", "INFO", "WARNING"]
    assert (
        records[-1].getMessage()
        == r"run 'a\nb': terminated stuck repeated_root_cause (lane 'main', turn 3): "
        "a streak of 3 in turns 1 to 3, ending in `write` failing with `policy_denied`"
    )
    assert records[-1].turnguard["details"]["tokens"] == 30


def test_opentelemetry_span_events_and_counters():
    reader = InMemoryMetricReader()
    with TracerProvider().get_tracer("test").start_as_current_span("turn") as span:
        get_stuck(Telemetry(meter_provider=MeterProvider([reader])))
    assert [event.name for event in span.events] == [
        f"turnguard.{kind}" for kind in ("started", "warning", "advice", "terminated")
    ]
    assert span.events[1].attributes["turnguard.tool"] == "write"
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    points = {
        metric.name: (dict(point.attributes), point.value)
        for metric in metrics
        for point in metric.data.data_points
    }
    assert points["turnguard.runs_ended"] == ({"outcome": "stuck", "reason": "repeated_root_cause"}, 1)
    assert points["turnguard.ended_run_dollars"] == ({"outcome": "stuck"}, 0.25)


@pytest.mark.parametrize("given_as", [["on_event"], ["on_charge"], ["on_event", "on_charge"]])
def test_spending_is_counted_once_by_model_before_any_verdict(given_as):
    registry, reader = CollectorRegistry(), InMemoryMetricReader()
    hooks = [Metrics(["model"], registry), Telemetry(meter_provider=MeterProvider([reader]))]
    turn = Guard.from_url("memory://", **dict.fromkeys(given_as, hooks)).start("r").begin()
    turn.charge(Usage(1_000_000, model="gpt-4o"))
    turn.next(usage=Usage(1_000_000, model="gpt-4o"))
    assert registry.get_sample_value("turnguard_tokens_total", {"model": "gpt-4o"}) == 2_000_000
    assert registry.get_sample_value("turnguard_dollars_total", {"model": "gpt-4o"}) == 5
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    (dollars,) = next(metric for metric in metrics if metric.name == "turnguard.dollars").data.data_points
    assert (dict(dollars.attributes), dollars.value) == ({"model": "gpt-4o"}, 5)


def test_prometheus_counts_by_chosen_labels_and_never_by_run():
    registry = CollectorRegistry()
    metrics = Metrics(["tenant"], registry)
    get_stuck(metrics)
    Guard.from_url("memory://", on_event=metrics).start(
        "r", Policy(max_turns=1, shadow=True)
    ).begin().next().finish()
    assert (
        registry.get_sample_value("turnguard_ended_run_tokens_total", {"outcome": "stuck", "tenant": 'a"\n'})
        == 30
    )
    assert registry.get_sample_value("turnguard_shadow_stops_total", {"reason": "turns", "tenant": ""}) == 1
    assert b"secret-id" not in generate_latest(registry)
    with pytest.raises(ValueError, match="reason"):
        Metrics(["reason"], CollectorRegistry())


def test_shared_budgets_are_counted_from_zero_by_name_and_unit_and_never_by_value():
    registry, policy = CollectorRegistry(), Policy(shared=[SharedBudget("tenant", "total", max_tokens=10)])
    guard = Guard.from_url("memory://", on_event=Metrics(registry=registry, budgets=policy.shared))
    waits = {"budget": "tenant/total"}
    series = {
        "shared_budget_warnings": waits | {"unit": "tokens"},
        "shared_budgets_spent": waits | {"unit": "tokens"},
        "shared_budget_waits": waits,
        "warnings": {"reason": "shared_budget_spent"},
    }

    def counts():
        return [registry.get_sample_value(f"turnguard_{name}_total", series[name]) for name in series]

    assert counts() == [0, 0, 0, 0]
    guard.start("a", policy, {"tenant": "acme"}).charge(Usage(8))
    guard.start("b", policy, {"tenant": "globex"}).begin().finish(usage=Usage(10))
    with pytest.raises(BudgetSpent):
        guard.start("c", policy, {"tenant": "initech"}).begin().next(usage=Usage(10))
    assert counts() == [3, 2, 1, 2]
    assert not re.search(b"acme|globex|initech", generate_latest(registry))


def test_the_alert_rules_ask_only_for_series_that_exist_from_the_start():
    registry = CollectorRegistry()
    Metrics(registry=registry)
    exposed = generate_latest(registry).decode()
    asked = re.findall(r"(turnguard_\w+)(?:\{(.*?)\})?\[", (ROOT / "examples/alerts.yml").read_text())
    assert len(asked) == 9
    assert all(re.search(rf"^{name}\b.*{label}.* 0.0$", exposed, re.M) for name, label in asked)


def test_prometheus_adds_up_the_children_of_a_prefork_worker(server, tmp_path):
    port = free_port()
    (tmp_path / "counts").mkdir()
    environment = {
        "TURNGUARD_URL": server.url,
        "METRICS_PORT": str(port),
        "PROMETHEUS_MULTIPROC_DIR": str(tmp_path / "counts"),
    }

    def has_counted_all():
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}") as page:
            return b'turnguard_ended_run_tokens_total{outcome="completed"} 600.0' in page.read()

    with (
        Fleet("tests.integrations.observability.metered", tmp_path, **environment) as fleet,
        Celery(broker=server.url, set_as_current=False) as app,
    ):
        fleet.start(options=["--max-tasks-per-child=2"])
        for number in range(6):
            app.send_task("complete", [f"run-{number}"])
        wait_until(has_counted_all, "the counts of all children", seconds=60)
    assert len(list((tmp_path / "counts").iterdir())) > 3


def test_a_child_does_not_count_where_nobody_can_see():
    metrics = Metrics(registry=CollectorRegistry())
    [event] = Guard.from_url("memory://").start("r").events()

    def child():
        with pytest.raises(RuntimeError, match="PROMETHEUS_MULTIPROC_DIR"):
            metrics(event)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [
        ("celery", "celery", "celery"),
        ("langchain", "langchain", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("opentelemetry", "opentelemetry", "opentelemetry"),
        ("prometheus", "prometheus_client", "prometheus"),
    ],
)
def test_a_missing_extra_is_named(module, library, extra):
    program = f"import sys; sys.modules[{library!r}] = None; import guard.integrations.{module}"
    assert (
        f"`{extra}` extra"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
