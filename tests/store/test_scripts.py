"""The scripts that Redis runs."""

import re

import pytest

from guard import GuardError
from guard._store.scripts import script
from guard._store.state import POLICY_FIELDS
from guard.admin import BUDGETS
from tests.support.docs import ROOT
from tests.support.lua import with_plain_require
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


def test_each_module_is_in_some_script():
    linked = {origin.partition(":")[0] for name in SCRIPTS for origin in script(name).origins}
    assert set(MODULES) <= linked


def test_loading_modules_sends_no_command_and_reads_no_request(server):
    sources = {
        path.removeprefix("lua/lib/")[:-4].replace("/", "."): (ROOT / path).read_text() for path in MODULES
    }
    loads = " ".join(f"assert(require('{name}'))" for name in sources)
    with server.client() as client:
        assert client.eval("local redis, ARGV\n" + with_plain_require(sources, f"{loads} return 1"), 0) == 1


def test_no_local_hides_a_global_from_the_code_that_is_linked_into_its_scope(server):
    lists = r"(?:local(?: function)?|for|function ?\w*\() ?(\w+(?:, \w+)*)"
    text = "\n".join(path.read_text() for path in (ROOT / "lua").rglob("*.lua"))
    names = {name for found in re.findall(lists, re.sub(r"-- .*", "", text)) for name in found.split(", ")}
    linked = {
        word for name in SCRIPTS for word in re.findall(r"(?<![\w.:'])\w+", script(name).source.decode())
    }
    with server.client(decode_responses=True) as client:
        known = client.eval(
            "local names = {} for name in pairs(_G) do names[#names + 1] = name end return names", 0
        )
    assert {"redis", "next", "type"} <= set(known) & linked
    assert names & set(known) & linked == set()


def test_python_and_lua_have_the_same_budgets(server):
    table = (ROOT / "lua/lib/records/budgets.lua").read_text()
    rows = f"local rows = (function() {table} end)() for i, row in ipairs(rows) do "
    with server.client(decode_responses=True) as client:
        in_lua = client.eval(rows + "rows[i] = { row.reason, row.limit } end return rows", 0)
    assert in_lua == [[budget.reason, POLICY_FIELDS[budget.limit]] for budget in BUDGETS]
