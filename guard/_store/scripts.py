"""Bundles a script in lua/ with the modules in lua/lib/ that it requires, as Redis has no `require`."""

import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files

_REQUIRE = re.compile(r"""\brequire\(\s*['"]([\w.]+)['"]\s*\)""")
# How Redis, and then fakeredis, name a line of a script.
_BUNDLE_LINE = re.compile(r'(?:@?user_script|\[string "<python>"\]):(\d+)')

_LOADER = """\
local loaders, loaded = nil, {}
local function require(name)
  local module = loaded[name]
  if not module then
    module = loaders[name]()
    loaded[name] = module
  end
  return module
end
loaders = {"""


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
    lines = _glue(_LOADER)
    for module in sorted(_required(main)):
        lines += [*_glue(f"['{module}'] = function()"), *_numbered(_path(module)), *_glue("end,")]
    code, origins = zip(*lines, *_glue("}"), *_numbered(main), strict=True)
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


def _glue(code: str) -> list[tuple[str, str]]:
    return [(line, "the bundle's loader") for line in code.splitlines()]


def _numbered(path: str) -> list[tuple[str, str]]:
    return [(line, f"{path}:{number}") for number, line in enumerate(_read(path).splitlines(), 1)]


def _path(module: str) -> str:
    return f"lua/lib/{module.replace('.', '/')}.lua"


@cache
def _read(path: str) -> str:
    return files("guard").joinpath(path).read_text(encoding="utf-8")
