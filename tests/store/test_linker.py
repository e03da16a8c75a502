"""A linked script does what plain Lua would do with the same files."""

import pytest
from redis import ResponseError

from guard._store.linker.modules import Library
from guard._store.scripts import script
from tests.support.lua import with_plain_require

LOG = """
local entries = {}
local function note(...)
  for i = 1, select('#', ...) do entries[#entries + 1] = tostring((select(i, ...))) end
  return ...
end
local function all() return table.concat(entries, ' ') end
return { note = note, all = all }
"""

MODULE = """
local log = require('log')
local TWO = 1 + 1
local function twice(x) return log.note(x) * TWO, 'second' end
local function f(a, b) %s end
local function caller(a, b)
  %s
  log.note('after', a, b)
end
local function outer(a, b)
  local x, y = caller(b, a)
  return y, x
end
return { outer = outer }
"""

SCRIPT = """
local log = require('log')
local module = require('module')
for a = 0, 2 do
  for b = 0, 2 do log.note(module.outer(a, b)) end
end
return log.all()
"""

BODIES = [
    "",
    "log.note(a, b)",
    "return",
    "return a, b",
    "return twice(a)",
    "return (twice(a))",
    "return 1e-3 + 0x10 * .5, 2 ^ -a",
    "return twice(a) + 1, b",
    "if a == 1 then return end log.note('on') return b",
    "if a == 1 then return false elseif a == 2 then return twice(a) else log.note(b) end",
    "do if a == 1 then return b end end return 3 * TWO",
    "for i = 1, a do if i == b then return i, 'found' end end return 'none'",
    "for i = 1, a do if i == b then break end log.note(i) end return a",
    "while a > 0 do a = a - 1 if a == b then return twice(a) end end",
    "repeat a = a - 1 if a == b then return 7 end until a < 0 return a",
    "local function inner() return a + 1 end if inner() == b then return inner() end return 0",
    "return (function() if a == 1 then return 'one' end return 'other' end)()",
    "a, b = 5, 6 local x = twice(a) return x",
    "if a <= 0 then return 0 end return f(a - 1, b) + 1",
    "if twice(a) == 2 then return 'if' end local x, y = twice(a) return y, x",
    "local t = { twice = twice(a), TWO = TWO } return t.twice, t.TWO .. 'x' .. TWO",
    "return 'end -- ) return', \"f(\" -- return 1",
]

CALLS = [
    "f(a, b)",
    "f(b, a) f(a) f(a, b, log.note('extra'))",
    "f(twice(a))",
    "local a2 = f(log.note(a), log.note(b)) log.note(a2)",
    "local x, y, z = f(a, b) log.note(x, y, z)",
    "local x, y = f(a, b), 'own' log.note(x, y)",
    "local x, y = f(a, b) or 'or' log.note(x, y)",
    "local x, y = log.note('first'), f(a, b) log.note(x, y)",
    "a, b = f(b, a)",
    "local t = {} t.x = f(a, b) t.y, a = f(b, a) log.note(t.x, t.y)",
    "local t = { x = f(a, b), y = f(b, a), f(a, b) } log.note(t.x, t.y, t[1], t[2])",
    "if f(a, b) then log.note('yes') elseif f(b, a) then log.note('else') end",
    "if not f(a, b) then return 'not' end",
    "if a == 1 and f(a, b) then log.note('and') end",
    "if a == 1 then return f(a, b) end",
    "if a == 1 then return f(a, b), 'own' end",
    "if a == 1 then return not f(a, b) end",
    "if a == 1 then f(a, b) else f(b, a) end",
    "for i = 1, 3 do local x = f(i, b) log.note(x) if i == a then break end end",
    "for i = twice(a), 3 do f(i, b) end",
    "local n = 0 while twice(n) < 3 do n = n + 1 end repeat n = n - 1 until twice(n) < 0",
    "local x = f(f(a, b) and 1 or 2, b) log.note(x)",
    "local x = f(a, b) local y = f(b, a) log.note(x, y)",
    "local g = f log.note(g(a, b)) log.note(pcall(f, a, b))",
    "log.note(a) f(a, b)",
]


def linked(modules, main):
    files = {"lua/main.lua": main} | {f"lua/lib/{name}.lua": source for name, source in modules.items()}
    return script("main", Library(files.__getitem__))


@pytest.mark.parametrize("body", BODIES)
def test_each_kind_of_function_in_each_kind_of_call(server, body):
    with server.client() as client:
        for call in CALLS:
            modules = {"log": LOG, "module": MODULE % (body + "\n", call)}
            expected = client.eval(with_plain_require(modules, SCRIPT), 0)
            assert client.eval(linked(modules, SCRIPT).source, 0) == expected, call


def test_functions_of_one_name_in_two_modules_keep_their_results_apart(server):
    inner = """local function get() return 1 end
        local function go() local x = get() return x end
        return { go = go }"""
    outer = """local inner = require('inner')
        local function get() return inner.go() end
        local function go() local x = get() return x end
        return { go = go }"""
    source = linked(
        {"inner": inner, "outer": outer}, "local outer = require('outer') return outer.go()"
    ).source
    with server.client() as client:
        assert client.eval(source, 0) == 1


def test_a_small_function_is_inlined_and_an_unused_one_is_left_out():
    module = (
        "local function used(x) return x + 1 end local function unused() end return { a = used, b = unused }"
    )
    source = linked({"m": module}, "local m = require('m') local y = m.a(1) return y").source
    assert source.count(b"function") == linked({}, "return 1").source.count(b"function")


def test_a_table_is_built_once_and_only_if_it_is_reached(server):
    modules = {"kept": "return {}", "broken": "return { error('built') }"}
    main = (
        "local kept = require('kept') local broken = require('broken') kept.x = 4 return kept.x or broken[1]"
    )
    with server.client() as client:
        assert client.eval(linked(modules, main).source, 0) == 4


def test_an_error_in_an_inlined_function_names_that_function_s_line(server):
    module = "local function add(x)\n  -- a comment\n  return x + 1\nend\nreturn { add = add }"
    found = linked({"m": module}, "local m = require('m')\nlocal y = m.add({})\nreturn y")
    with server.client() as client, pytest.raises(ResponseError) as error:
        client.eval(found.source, 0)
    assert "lua/lib/m.lua:3" in found.located(str(error.value))


@pytest.mark.parametrize(
    ("module", "use", "message"),
    [
        (
            "local a = 1 return { a = a }",
            "m.b",
            r"lua/main\.lua:2: m must be followed by a name that it returns",
        ),
        ("local a = 1 return { a = a }", "m", r"lua/main\.lua:2: m must be followed"),
        ("local a, b = 1, 2 return { a = a }", "m.a", r"m\.lua:1: .* must define one local name"),
        ("local a = 1", "m.a", "returns nothing"),
        ("local a = {}\nfor i = 1, 3 do a[i] = i end return { a = a }", "m.a", r"m\.lua:2: .* must define"),
        ("local function a() end a() return { a = a }", "m.a", "must define one local name"),
        ("local a = {} a.b = 1 return { a = a }", "m.a", "must define one local name"),
        ("local a = false local function b() a = 5 end return { b = b }", "m.b", "a can't be assigned again"),
        ("local a = 1 --[[ why ]] + 1 return { a = a }", "m.a", "no long brackets"),
        ("local a = [==[x]==] return { a = a }", "m.a", "no long brackets"),
        ("local a = 1; return { a = a }", "m.a", "no semicolons"),
        ("local a = 1 return { a = a }", "require('m').a", "write `local NAME = require"),
    ],
)
def test_what_it_cannot_link_is_refused_with_its_place(module, use, message):
    with pytest.raises(SyntaxError, match=message):
        linked({"m": module}, f"local m = require('m')\nreturn {use}")
