"""`turnguard budget` and `turnguard spend`, and shared budgets in `show` and `list`."""

import csv
import io
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from guard import BudgetSpent, Guard, Policy, SharedBudget, Usage

NAME, ZONE = "tenant/month", "Asia/Tokyo"


def plan(dollars):
    return Policy(shared=[SharedBudget("tenant", "month", ZONE, dollars), SharedBudget(period="total")])


@pytest.fixture
def tenants(server):
    """One tenant waits, and one is a cent short of its limit. The first also spent $7 in January 2020."""
    with Guard.from_url(server.url) as guard, server.client() as client:
        turn = guard.start("a", plan(50), {"tenant": "acme"}).begin()
        turn.charge(Usage(300, cost=30, model="large"))
        with pytest.raises(BudgetSpent):
            turn.next(usage=Usage(200, cost=20, model="small"))
        guard.start("g", plan(10), {"tenant": "globex"}).charge(Usage(100, cost=9.99, model="small"))
        starts, resets = (int(datetime(2020, m, 1, tzinfo=ZoneInfo(ZONE)).timestamp()) * 1000 for m in (1, 2))
        key = f"guard:budget:{{guard}}:{NAME}:acme:{starts}"
        old = {"name": NAME, "value": "acme", "starts_at_ms": starts, "resets_at_ms": resets, "runs": 2}
        client.hset(
            key, mapping=old | {"tokens": 70, "cost_nanodollars": 7 * 10**9, "model:small": f"70 {7 * 10**9}"}
        )
        client.expire(key, 600)
        yield guard


def plain(drawn):
    return re.sub(r"\x1b\[[\d;?]*\w|\r", "", drawn)


def test_the_list_has_the_present_counters_with_the_fullest_first(cli, tenants, terminal):
    found = [(it["name"], it["value"], it["cost"]) for it in cli.json("budget", "list")]
    assert found == [(NAME, "acme", 50), (NAME, "globex", 9.99), ("all/total", None, 59.99)]
    assert cli("--json", "budget", "--prefix", "other", "list").stdout == "[]\n"
    piped = cli("budget", "list", NAME, "--limit", "1")
    assert piped.stdout.splitlines()[1].split("\t")[:4] == [NAME, "acme", "50.000000000", "50.000000000"]
    assert piped.stderr == "1 of 2 counters; --limit 0 gives all.\n"
    screen = plain(terminal("budget", "list"))
    assert re.search(r"acme +█{10} +100% +\d+[dhms]\w* +\$50.00 of \$50.00\n.*globex.* 99% ", screen)
    assert re.search(r"all/total +never +\$59.99, no limit", screen)


def test_history_that_fills_several_pages_hides_no_present_counter(cli, tenants, server):
    with server.client() as client, client.pipeline(transaction=False) as batch:
        [old] = client.keys("guard:budget:*:acme:15*")
        for number in range(3000):
            batch.copy(old, old.replace(b"acme", b"%d" % number))
        batch.execute()
    assert [it["value"] for it in cli.json("budget", "list")] == ["acme", "globex", None]
    assert cli.json("spend", NAME, "--by", "period")[1]["cost"] == 7 * 3001


def test_a_waiting_run_names_its_budget_and_is_shown_against_its_own_limit(cli, tenants):
    [row] = cli("list", "--status", "waiting").stdout.splitlines()[1:]
    assert row.split("\t")[:3] == ["a", "waiting", NAME]
    assert len(cli.json("list", "--status", "live")) == 2
    tenants.start("on a better plan", plan(500), {"tenant": "acme"})
    assert [line.split("\t")[3] for line in cli("events", "a").stdout.splitlines()[1:]] == [
        f"{NAME} acme: cost at 100%",
        f"{NAME} acme: cost at 100%, spent",
        f"waits for {NAME}",
    ]
    text = cli("show", "a").stdout
    assert f"a  waiting\nWaiting for the shared budget {NAME} " in text
    assert re.search(
        rf"{NAME} acme  per tenant, each month in {ZONE}; resets in \w+\n.* 100%  \$50.00 of \$50.00", text
    )


def test_a_run_is_shown_after_its_counters_have_expired(cli, tenants, server):
    with server.client() as client:
        client.delete(*client.keys("guard:budget:*"))
    assert "no run has used" in cli("show", "a").stdout


def test_an_override_lets_a_run_go_on_until_it_is_unset(cli, tenants):
    assert "It is spent" in cli("budget", "show", NAME, "acme").stdout
    said = cli("budget", "set", NAME, "acme", "--max-cost", "80").stdout
    assert said.startswith(
        f"{NAME} acme: $50.00 of $80.00. The override stands until it resets.\nIt resets in"
    )
    turn = tenants.run("a").begin()
    text = cli("budget", "show", NAME, "acme").stdout
    assert re.search(r"62%  \$50.00 of \$80.00 \(overridden\).*large +█{20} +\$30.00.*small", text, re.S)
    assert cli.json("budget", "unset", NAME, "acme")["max_cost"] == 50
    with pytest.raises(BudgetSpent):
        turn.next()
    assert "No run has used it" in cli("budget", "set", NAME, "acmee", "--max-runs", "0").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["budget", "set", NAME, "acme"], "--max-cost"),
        (["budget", "set", NAME, "acme", "--max-cost", "nan"], "max_cost"),
        (["budget", "set", NAME, "--max-cost", "1"], "say which tenant"),
        (["budget", "unset", "all/total", "acme"], "takes no value"),
        (["budget", "list", "tenant"], "named 'tenant'"),
        (["spend", "tenant"], "named 'tenant'"),
        (["spend", "--since", "May"], "--since"),
        (["spend", "--csv", "--json"], "either"),
    ],
)
def test_bad_arguments_name_their_cause(cli, tenants, arguments, cause):
    result = cli(*arguments, code=2)
    assert (cause in result.stderr, result.stdout) == (True, "")
    assert not any(counter.overridden for counter in tenants.budgets())


def test_spend_is_summed_by_value_model_and_local_period(cli, tenants):
    def spend(*arguments):
        return [tuple(row.values())[1:] for row in cli.json("spend", NAME, *arguments)]

    now = f"{tenants.budget(NAME, 'acme').status().taken_at.astimezone(ZoneInfo(ZONE)):%Y-%m}"
    assert spend() == [("acme", None, None, 57, 570, 3), ("globex", None, None, 9.99, 100, 1)]
    assert spend("--by", "model") == [
        (None, "small", None, 36.99, 370, None),
        (None, "large", None, 30, 300, None),
    ]
    assert spend("--by", "period") == [(None, None, now, 59.99, 600, 2), (None, None, "2020-01", 7, 70, 2)]
    assert spend("globex") == [("globex", None, now, 9.99, 100, 1)]
    assert spend("--since", "2020-01-31", "--until", "2020-02") == [("acme", None, None, 7, 70, 2)]
    assert spend("--since", "2020-02")[0] == ("acme", None, None, 50, 500, 1)
    assert spend("--until", "2020-01") == spend("nobody") == []
    assert [row["budget"] for row in cli.json("spend")] == ["all/total", NAME, NAME]


def test_a_cut_table_still_adds_up(tenants, terminal):
    screen = plain(terminal("spend", NAME, "--limit", "1"))
    assert re.search(
        r"acme +\$57.00 +570 +3 +█{12} +85%\n1 more +\$9.99 .*\ntotal +\$66.99 +670 +4 +100%", screen
    )


def test_a_labels_text_stays_text(cli, server, terminal):
    cells = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "a;-2+3": "a;'-2+3",
        "007": "'007",
        "12345678901234567890": "'12345678901234567890",
        "3/4": "'3/4",
        "42": "42",
        '7f3a,"é"': '7f3a,"é"',
        "[red]\x1b[2J\n": r"[red]\x1b[2J\n",
    }
    with Guard.from_url(server.url) as guard:
        for value in cells:
            guard.start(value, plan(1), {"tenant": value}).charge(Usage(1, cost=1e-9, model=value))
    rows = list(
        csv.DictReader(io.StringIO(cli("spend", NAME, "--by", "value", "--by", "model", "--csv").stdout))
    )
    assert {(row["value"], row["model"], row["cost"]) for row in rows} == {
        (cell, cell, "0.000000001") for cell in cells.values()
    }
    assert {row["value"] for row in cli.json("spend", NAME)} == set(cells)
    hostile = [*cells][-1]
    for screen in (
        terminal("budget", "list"),
        terminal("spend", NAME),
        cli("budget", "show", NAME, hostile).stdout,
    ):
        assert (cells[hostile] in screen, "\x1b[2J" in screen) == (True, False)
