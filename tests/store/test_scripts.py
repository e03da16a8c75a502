"""The bundles that Redis runs."""

import re

import pytest

from guard import GuardError
from guard._store.scripts import script
from guard._store.state import POLICY_FIELDS
from guard.admin import BUDGETS
from tests.support.docs import ROOT
from tests.support.turns import start

SCRIPTS = sorted(path.stem for path in (ROOT / "lua").glob("*.lua"))
MODULES = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "lua/lib").rglob("*.lua"))


def test_an_error_names_its_file_and_line(guard, store):
    run = start(guard)
    store.hset("guard:{r}:state", "lane:main", '{"turn": []}')
    with pytest.raises(GuardError, match=r"lua/lib/turns/admission\.lua:\d+") as error:
        run.begin()
    path, line = re.search(r"(lua/\S+\.lua):(\d+)", str(error.value)).groups()
    assert "lane.turn + 1" in (ROOT / path).read_text().splitlines()[int(line) - 1]


def test_each_module_is_in_some_bundle():
    bundled = {origin.partition(":")[0] for name in SCRIPTS for origin in script(name).origins}
    assert set(MODULES) <= bundled


@pytest.mark.parametrize("name", SCRIPTS)
def test_loading_modules_sends_no_command_and_reads_no_request(server, name):
    bundle = script(name)
    modules = b"\n".join(bundle.source.splitlines()[: bundle.origins.index(f"lua/{name}.lua:1")])
    load_all = b"\nfor number in ipairs(loaded) do assert(require(number)) end return #loaded"
    with server.client() as client:
        assert client.eval(b"local redis, ARGV\n" + modules + load_all, 0) > 0


def test_python_and_lua_have_the_same_budgets(server):
    table = (ROOT / "lua/lib/records/budgets.lua").read_text()
    rows = f"local rows = (function() {table} end)() for i, row in ipairs(rows) do "
    with server.client(decode_responses=True) as client:
        in_lua = client.eval(rows + "rows[i] = { row.reason, row.limit } end return rows", 0)
    assert in_lua == [[budget.reason, POLICY_FIELDS[budget.limit]] for budget in BUDGETS]
