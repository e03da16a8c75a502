"""Give each script in lua/ as Redis runs it."""

import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files
from itertools import groupby
from operator import attrgetter

from guard._store.linker.layout import laid_out
from guard._store.linker.modules import Library

# How Redis, and then fakeredis, name a line of a script.
_LINKED_LINE = re.compile(r'(?:@?user_script|\[string "<python>"\]):(\d+)')


@dataclass(frozen=True, slots=True)
class Script:
    """A linked script. `origins` has the file and line of each of its lines."""

    source: bytes
    sha: bytes
    origins: tuple[str, ...]

    def located(self, message: str) -> str:
        """Return an error's message with the file and line in place of the linked script's line."""
        origins = dict(enumerate(self.origins, 1))
        return _LINKED_LINE.sub(lambda line: origins.get(int(line[1]), line[0]), message)


_library = Library(lambda path: files("guard").joinpath(path).read_text(encoding="utf-8"))


@cache
def script(name: str, library: Library = _library) -> Script:
    """Link lua/NAME.lua."""
    origins, lines = [], []
    for origin, line in groupby(laid_out(library.script(name)), attrgetter("origin")):
        origins.append(origin)
        lines.append(" ".join(token.word for token in line))
    source = "\n".join(lines).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode(), tuple(origins))
