"""Read the Lua files, and find which definition each name in them refers to.

A module is a list of `local` statements, each of one name that is never assigned again, and then a `return`.
luacheck allows no shadowing, so from its definition on, that name means nothing else in the file.
"""

import re
from collections.abc import Callable, Iterator

from guard._store.linker.inlining import inlined
from guard._store.linker.tokens import BLOCK_DEPTH, OPERATORS, Code, Definition, file_tokens, starts_statement

_REQUIRE = re.compile(r"""local (\w+) = require \( ['"]([\w.]+)['"] \)""")
_EXPORTS = re.compile(r"return \{( \w+ = (?!true |false )[A-Za-z_]\w*(?: ,)?)+ \}")
_ONLY_DEFINITIONS = "a module's statement must define one local name"

type _Scope = dict[str, Definition | None]
"""The definitions by how a file names them, as `open` or `turns.open`. A module itself has none."""


class Library:
    """The files that `read` gives by their paths. Each module is read once."""

    def __init__(self, read: Callable[[str], str]) -> None:
        self._read = read
        self._modules: dict[str, _Scope] = {}

    def script(self, name: str) -> Code:
        scope: _Scope = {}
        statements = self._statements(f"lua/{name}.lua", scope)
        return [token for statement in statements for token in _compiled(statement, scope)]

    def _exports(self, module: str) -> _Scope:
        """Return what a module gives, by what follows its name. One that returns data has only the key ""."""
        scope: _Scope = {}
        for statement in self._statements(f"lua/lib/{module.replace('.', '/')}.lua", scope):
            _refuse_a_second_statement(statement)
            match words := [token.word for token in statement]:
                case ["local", "function", name, *_]:
                    definition = scope[name] = Definition()  # first, as it may call itself
                    definition.code = _compiled([statement[1], *statement[3:]], scope)
                case ["local", name, "=", *_]:
                    scope[name] = Definition(_compiled(statement[2:], scope)[1:])
                case ["return", *_] if _EXPORTS.fullmatch(" ".join(words)):
                    pairs = zip(words[2:-1:4], words[4:-1:4], strict=True)
                    return {"": None} | {f".{key}": scope[name] for key, name in pairs}
                case ["return", *_]:
                    return {"": Definition(_resolved(statement[1:], scope))}
                case _:
                    raise SyntaxError(f"{statement[0].origin}: {_ONLY_DEFINITIONS}")
        raise SyntaxError(f"the module {module} returns nothing")

    def _statements(self, path: str, scope: _Scope) -> Iterator[Code]:
        """Yield a file's code, split at each outermost `local` and `return`. Its modules go into `scope`."""
        statements: list[Code] = [[]]
        depth = 0
        for token in file_tokens(self._read(path), path):
            if not depth and token.word in ("local", "return"):
                statements.append([])
            statements[-1].append(token)
            depth += BLOCK_DEPTH.get(token.word, 0)
        for statement in statements:
            if required := _REQUIRE.match(" ".join(token.word for token in statement[:7])):
                name, module = required.groups()
                if module not in self._modules:
                    self._modules[module] = self._exports(module)
                scope |= {name + key: value for key, value in self._modules[module].items()}
                del statement[:7]
            if statement:
                yield statement


def _refuse_a_second_statement(statement: Code) -> None:
    """A definition is worked out when it is first used, and what stood after it would be too, or never."""
    depth = 0
    for position, (word, origin, _) in enumerate(statement):
        is_name = word.isidentifier() and word not in OPERATORS
        if position and not depth and is_name and starts_statement(statement, position):
            raise SyntaxError(f"{origin}: {_ONLY_DEFINITIONS}")
        depth += BLOCK_DEPTH.get(word, 0) + (word in ("(", "{", "[")) - (word in (")", "}", "]"))


def _compiled(code: Code, scope: _Scope) -> Code:
    return inlined(_resolved(code, scope))


def _resolved(code: Code, scope: _Scope) -> Code:
    """Give each name of the scope its definition. A name before `=` is a table's key."""
    resolved, words, position = [], [*(token.word for token in code), ""], 0
    while position < len(code):
        token, name, following = code[position], words[position], words[position + 1]
        if name == "require":
            raise SyntaxError(f"{token.origin}: write `local NAME = require(...)`, outside any function")
        if name in scope and following == "=" and starts_statement(code, position):
            raise SyntaxError(f"{token.origin}: {name} can't be assigned again")
        position += 1
        if name in scope and following != "=":
            if following.startswith(".") and name + following in scope:
                name, position = name + following, position + 1
            if not scope[name]:
                raise SyntaxError(f"{token.origin}: {name} must be followed by a name that it returns")
            token = token._replace(word=name, definition=scope[name])
        resolved.append(token)
    return resolved
