"""Lay out a script with the definitions that it uses, so that it builds each only when it comes to it.

A constant, or a function that is named only once, takes the place of its name. Any other definition has a
number in the table `_shared`, which is filled as it is read.
"""

from collections import Counter
from collections.abc import Mapping

from guard._store.linker.tokens import Code, Definition, starts_statement, tokens

type _Numbers = Mapping[Definition, int]


def laid_out(script: Code) -> Code:
    shared = [
        it for it, uses in _uses(script).items() if not (_is_constant(it) or (it.is_function and uses == 1))
    ]
    numbers = {definition: number for number, definition in enumerate(shared, 1)}
    room = "nil, " * len(shared)  # or else the table would be rebuilt as it grew
    table = [
        *_glue(
            f"local _shared = setmetatable({{ {room} }}, {{ __index = function(_shared, _number) local _value"
        ),
        *_search(shared, numbers),
        *_glue("_shared[_number] = _value return _value end })"),
    ]
    return table + _placed(script, numbers)


def _uses(script: Code) -> Counter[Definition]:
    uses: Counter[Definition] = Counter()
    for code in (reached := [script]):
        for definition in filter(None, (token.definition for token in code)):
            uses[definition] += 1
            if uses[definition] == 1:
                reached.append(definition.code)
    return uses


def _is_constant(definition: Definition) -> bool:
    return not any(token.word in ("{", "(") for token in definition.code)


def _search(definitions: list[Definition], numbers: _Numbers) -> Code:
    """Return a binary search for the definition that has the `_number`."""
    if len(definitions) < 2:
        return _placed([*_glue("_value ="), *definitions[0].code], numbers) if definitions else []
    low, high = definitions[: len(definitions) // 2], definitions[len(definitions) // 2 :]
    test = _glue(f"if _number < {numbers[high[0]]} then")
    return [*test, *_search(low, numbers), *_glue("else"), *_search(high, numbers), *_glue("end")]


def _placed(code: Code, numbers: _Numbers) -> Code:
    placed: Code = []
    for position, token in enumerate(code):
        if not (definition := token.definition):
            placed.append(token)
        elif definition in numbers:
            placed += tokens(f"_shared[{numbers[definition]}]", token.origin)
        else:
            # A statement that began with a bracket would be read as more arguments for the one before it.
            bracket = tokens("do end (" if starts_statement(code, position) else "(", token.origin)
            placed += [*_placed([*bracket, *definition.code], numbers), *tokens(")", token.origin)]
    return placed


def _glue(text: str) -> Code:
    return tokens(text, "the linker's own code")
