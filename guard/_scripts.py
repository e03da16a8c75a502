"""Bundles a script in lua/ with the modules in lua/lib/ that it requires, as Redis has no `require`."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

# A module runs on its first use in a call, so an ordinary turn does not pay for the rare rules. They are
# branches of one function, as a function for each would be allocated anew on every call.
_REQUIRE = """\
local loaded, require, request, store = {%s}
local function run_module(module_name)
%s
end
function require(name)
  local module = loaded[name]
  if not module then
    module = run_module(name)
    loaded[name] = module
  end
  return module
end
"""


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def script(name: str) -> Script:
    main = _read(name)
    modules: dict[str, str] = {}
    unread = [main]
    while unread:
        for required in re.findall(r"require\('(\w+)'\)", unread.pop()):
            if required not in modules:
                modules[required] = _read(f"lib/{required}")
                unread.append(modules[required])
    slots = ", ".join(f"{module} = nil" for module in modules)  # sizes the table once
    bodies = "".join(f"if module_name == '{module}' then\n{body}end\n" for module, body in modules.items())
    # Nearly every module names these two, and a local of its own for each would be allocated on every call.
    bodies = re.sub(r"^local (request|store) = require\('\1'\)$", "", bodies, flags=re.MULTILINE)
    shared = "".join(f"{name} = require('{name}')\n" for name in ("request", "store") if name in modules)
    source = (_REQUIRE % (slots, bodies) + shared + main).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode())


def _read(name: str) -> str:
    return files("guard").joinpath(f"lua/{name}.lua").read_text(encoding="utf-8")
