from datetime import timedelta
from decimal import Decimal

import pytest

from guard import Policy, SharedBudget, ToolRule

REFUSED = [
    *[("max_turns", value) for value in (None, 0, -1, True, 5.0, "5")],
    *[("max_wall_time", value) for value in (0, -1, True, float("inf"), float("nan"))],
    *[("max_cost", value) for value in (0, -1, True, float("inf"), float("nan"))],
    *[("warn_at", value) for value in (0, 1, 1.5, True)],
    *[("repeat_thresholds", value) for value in ((), (1,), (3, 3), (5, 3), (3.0,), (True,), 3)],
    *[("evidence_threshold", value) for value in (1, 2.5, True)],
    ("max_tokens", 1e6),
    ("max_provider_retries", -1),
    ("ledger_size", 0),
    ("no_progress_warn", 8),
    ("no_progress_stop", 4),
    ("root_cause_warn", 3),
    ("error_scopes", {"timeout": "tool"}),
    ("tools", {"sleep": {"pol": True}}),
    ("tools", {"run": {"mask": ["("]}}),
    ("tools", {"run": {"ignore_result": "pid"}}),
    ("shadow", 1),
    ("ttl", None),
    ("max_turn", 5),
]


@pytest.mark.parametrize(("field", "value"), REFUSED)
def test_a_bad_value_is_refused_by_name(field, value):
    with pytest.raises(ValueError, match=field):
        Policy(**{field: value})


def test_a_copy_that_skipped_validation_is_refused_at_start(guard, store):
    with pytest.raises(ValueError, match="max_turns"):
        guard.start("r", Policy().model_copy(update={"max_turns": None}))
    assert store.dbsize() == 0


@pytest.mark.parametrize(
    "policy",
    [
        Policy(),
        Policy(
            max_wall_time=1.5, max_cost=Decimal("0.07"), warn_at=0.35, shadow=True, ttl=timedelta(days=90)
        ),
        Policy(
            tools={"z*": ToolRule(poll=True, mask=[r"\d+ ms"]), "é": ToolRule(progress=False)},
            error_scopes={},
        ),
        Policy(
            max_wall_time=None, max_tokens=None, repeat_thresholds=None, no_progress_warn=None, max_waits=None
        ),
    ],
)
def test_a_policy_comes_back_as_it_was_given(guard, policy):
    assert guard.start("r", policy).snapshot().policy == policy
    assert Policy.model_validate_json(policy.model_dump_json()) == policy


def test_a_policy_file_has_shared_budgets(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_bytes(
        b'\xef\xbb\xbf[[shared]]\r\nper = "tenant"\r\nperiod = "Day"\r\nzone = "europe/berlin"\r\n'
        b'max_cost = 50\r\n[[shared]]\r\nperiod = "90m"\r\nmax_runs = "none"\r\n'
    )
    daily, metered = (
        SharedBudget("tenant", "day", "Europe/Berlin", 50),
        SharedBudget(period=timedelta(minutes=90)),
    )
    assert Policy.from_file(path).shared == (daily, metered)
    path.write_text('shared = "none"')
    assert Policy.from_file(path).shared == ()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[shared]\nper = "tenant"', "two brackets"),
        ('[[shared]]\nperiod = "1d"\nzone = "Europe/Berlin"', "shared.0.* name a period"),
        ("[[shared]]\nmax_cots = 1", "shared.0.max_cots"),
        ("".join(f"[[shared]]\nperiod = {seconds}\n" for seconds in range(1, 10)), "at most 8"),
    ],
)
def test_a_bad_shared_budget_in_a_file_is_named(tmp_path, text, cause):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        Policy.from_file(tmp_path / "policy.toml")
