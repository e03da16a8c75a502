"""Bundle a script in lua/ with the modules in lua/lib/ that it requires, as Redis has no `require`."""

import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files

_REQUIRE = re.compile(r"""\brequire\(\s*['"]([\w.]+)['"]\s*\)""")
# How Redis, and then fakeredis, name a line of a script.
_BUNDLE_LINE = re.compile(r'(?:@?user_script|\[string "<python>"\]):(\d+)')

# Redis builds all this anew for every call, so the modules have numbers and are the branches of one function.
_LOADER = """\
local loaded, load_module = { %s }
local function require(number)
  local module = loaded[number]
  if not module then
    module = load_module(number)
    loaded[number] = module
  end
  return module
end
function load_module(number)"""

type Lines = list[tuple[str, str]]
"""Lines of Lua, each with the file and line that it comes from."""


@dataclass(frozen=True, slots=True)
class Script:
    """A bundle as Redis runs it. `origins` has the file and line of each of its lines."""

    source: bytes
    sha: bytes
    origins: tuple[str, ...]

    def located(self, message: str) -> str:
        """Return an error's message with the file and line in place of the bundle's line."""
        origins = dict(enumerate(self.origins, 1))
        return _BUNDLE_LINE.sub(lambda line: origins.get(int(line[1]), line[0]), message)


@cache
def script(name: str) -> Script:
    """Bundle lua/NAME.lua."""
    main = f"lua/{name}.lua"
    numbers = {module: number for number, module in enumerate(sorted(_required(main)), 1)}
    loader = _glue(_LOADER % ", ".join(["false"] * len(numbers)))
    modules = _branches(list(numbers), numbers)
    code, origins = zip(*loader, *modules, *_glue("end"), *_lines(main, numbers), strict=True)
    source = "\n".join(code).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode(), origins)


def _required(path: str) -> set[str]:
    """Return the modules that a file requires, directly or through others."""
    found: set[str] = set()
    waiting = _REQUIRE.findall(_read(path))
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _REQUIRE.findall(_read(_path(module)))
    return found


def _branches(modules: list[str], numbers: dict[str, int]) -> Lines:
    """Return a binary search for the module with a given `number`, whose code each branch ends in."""
    if len(modules) < 2:
        return _lines(_path(modules[0]), numbers) if modules else []
    low, high = modules[: len(modules) // 2], modules[len(modules) // 2 :]
    test = _glue(f"if number < {numbers[high[0]]} then")
    return [*test, *_branches(low, numbers), *_glue("else"), *_branches(high, numbers), *_glue("end")]


def _glue(code: str) -> Lines:
    return [(line, "the bundle's loader") for line in code.splitlines()]


def _lines(path: str, numbers: dict[str, int]) -> Lines:
    code = _REQUIRE.sub(lambda call: f"require({numbers[call[1]]})", _read(path))
    return [(line, f"{path}:{number}") for number, line in enumerate(code.splitlines(), 1)]


def _path(module: str) -> str:
    return f"lua/lib/{module.replace('.', '/')}.lua"


@cache
def _read(path: str) -> str:
    return files("guard").joinpath(path).read_text(encoding="utf-8")
