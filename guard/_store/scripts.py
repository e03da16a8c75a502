"""Bundles a script in lua/ with the modules in lua/lib/ that it requires, as Redis has no `require`.

Redis keeps nothing between calls, so each call pays for the modules that it loads. Those that are imported
at the left margin are written out ahead of the script. The others are loaded if a call asks for them.
"""

import re
from functools import cache
from graphlib import TopologicalSorter
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from guard._store.keys import FORMAT, PARTS

_IMPORT = re.compile(r"^local (\w+) = require\('\1'\)$", re.MULTILINE)
_REQUIRE = re.compile(r"require\('(\w+)'\)")
_CONSTANTS = {"FORMAT": f"'{FORMAT}'"} | {f"KEYS.{part}": f"KEYS[{i}]" for i, part in enumerate(PARTS, 1)}

# The modules are branches of one function, as a function for each would be allocated on every call.
_LOADER = """\
local {variables}
local function require(module_name)
  loaded = loaded or {{}}
  loaded[module_name] = loaded[module_name] or (function()
{branches}  end)()
  return loaded[module_name]
end
"""
_TRANSITION = """\
{finding_the_run}if absence then return absence end
{imports}return commit((function()
{script}end)())
"""


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def script(name: str, *, is_transition: bool = True) -> Script:
    main, frame = _read(name), ["absence", "commit"] if is_transition else []
    imported = _in_order([*frame, *_IMPORT.findall(main)], _IMPORT)
    # In this order, an import is loaded before any module that might ask for it as it loads.
    modules = {
        module: _without_imports(_read(f"lib/{module}"), imported)
        for module in _in_order([*frame, *_REQUIRE.findall(main)], _REQUIRE)
    }
    blocks = {module: _block(module, modules.pop(module)) for module in list(modules) if module in imported}
    code = _without_imports(main, imported)
    if is_transition:
        finding_the_run = "".join(map(blocks.pop, _in_order(["absence"], _IMPORT)))
        code = _TRANSITION.format(
            finding_the_run=finding_the_run, imports="".join(blocks.values()), script=code
        )
    else:
        code = "".join(blocks.values()) + code
    bundle = _loader(modules, imported, code) + code
    source = re.sub(r"\b(FORMAT|KEYS\.\w+)\b", lambda constant: _CONSTANTS[constant[0]], bundle).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode())


def _in_order(roots: list[str], mention: re.Pattern[str]) -> list[str]:
    """These modules and, before each, all that it mentions."""
    needs: dict[str, list[str]] = {}
    while roots:
        if (module := roots.pop()) not in needs:
            needs[module] = mention.findall(_read(f"lib/{module}"))
            roots += needs[module]
    return list(TopologicalSorter(needs).static_order())


def _without_imports(code: str, imported: list[str]) -> str:
    return _IMPORT.sub(lambda line: "" if line[1] in imported else line[0], code)


def _block(module: str, body: str) -> str:
    """What the module returns goes into the variable of its name."""
    return "do\n" + re.sub(r"^return", f"{module} =", body, flags=re.MULTILINE) + "end\n"


def _loader(modules: dict[str, str], imported: list[str], code: str) -> str:
    """The imports' variables, and a `require` that loads any other module."""
    asked_for = _REQUIRE.findall(code + "".join(modules.values()))
    bodies = modules | {module: f"return {module}\n" for module in imported if module in asked_for}
    branches = "".join(f"if module_name == '{module}' then\n{body}end\n" for module, body in bodies.items())
    return _LOADER.format(variables=", ".join(["loaded", *imported]), branches=branches)


@cache
def _read(name: str) -> str:
    return files("guard").joinpath(f"lua/{name}.lua").read_text(encoding="utf-8")
