"""Bundles a script in lua/ with the modules in lua/lib/ that it requires, as Redis has no `require`."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

# A module runs on its first use in a call, so an ordinary turn does not pay for the rare rules.
_REQUIRE = """\
local modules, loaded = {%s}, {%s}
local function require(name)
  if loaded[name] == nil then loaded[name] = modules[name]() end
  return loaded[name]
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
    slots = ", ".join(f"{module} = nil" for module in modules)  # sizes the tables once
    bodies = "".join(f"function modules.{module}()\n{body}end\n" for module, body in modules.items())
    source = (_REQUIRE % (slots, slots) + bodies + main).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode())


def _read(name: str) -> str:
    return files("guard").joinpath(f"lua/{name}.lua").read_text(encoding="utf-8")
