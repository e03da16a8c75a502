"""Replace calls of a module's small functions with their bodies.

Redis would build each function anew for every turn, which costs more than most of them do to run. A call is
replaced only where it is the first thing that its statement does, so nothing happens in another order:

    f(a)                    repeat local x = a BODY until true
    if f(a) then            local r repeat local x = a BODY until true if r then
    local b, c = f(a)       local r, s repeat local x = a BODY until true local b, c = r, s
    return f(a)             do local x = a do BODY end return end

In the first three, each `return VALUES` of the body becomes `r, s = VALUES break`.
"""

import re
from functools import partial
from itertools import accumulate, islice
from operator import indexOf
from typing import NamedTuple

from guard._store.linker.tokens import BLOCK_DEPTH, OPERATORS, Code, starts_statement, tokens

MOST_TOKENS = 400
"""Inlining longer functions makes the scripts larger, and hardly any faster."""

# What may stand before the call in its statement, which may be nothing.
_HEAD = re.compile(r"(?<!\S)(?:(?:if|return)(?: not)?|(?:local )?\w+(?: \.\w+)?(?: , \w+)* =|)$")
_LONGEST_HEAD = 16
_CONTINUATION = re.compile(r"[.:,(\[].*")


class _Call(NamedTuple):
    """A call of a small function, with that function's parameters and body."""

    origin: str
    arguments: Code
    parameters: Code
    body: Code
    is_whole: bool
    """Nothing follows it in its expression, so all its results count."""
    end: int


def inlined(code: Code) -> Code:
    done: Code = []
    position = 0
    while position < len(code):
        if code[position].definition and (call := _call_at(code, position)) and _expand(call, done):
            position = call.end
        else:
            done.append(code[position])
            position += 1
    return done


def _call_at(code: Code, position: int) -> _Call | None:
    _, origin, callee = code[position]
    is_small = callee and callee.is_function and len(callee.code) <= MOST_TOKENS
    if not (callee and is_small and _word(code, position + 1) == "("):
        return None
    arguments, parameters = _bracketed(code, position + 1), _bracketed(callee.code, 1)
    if any(token.word == "..." for token in parameters):
        return None
    end = position + len(["name", "(", *arguments, ")"])
    body = callee.code[len(["function", "(", *parameters, ")"]) : -1]
    is_whole = not (_word(code, end) in OPERATORS or _CONTINUATION.fullmatch(_word(code, end)))
    return _Call(origin, arguments, parameters, body, is_whole, end)


def _expand(call: _Call, done: Code) -> bool:
    """Add the function's body to the code so far, and return true, unless the call must stay a call."""
    found = _HEAD.search(" ".join(token.word for token in done[-_LONGEST_HEAD:]))
    head = found[0].split() if found else []
    start = len(done) - len(head)
    if not starts_statement(done, start):
        return False

    lua = partial(tokens, origin=call.origin)
    binding = lua("local") + (call.parameters or lua("_")) + lua("=") + (call.arguments or lua("nil"))
    if head == ["return"] and call.is_whole:
        done[start:] = lua("do") + binding + lua("do") + call.body + lua("end return end")
        return True

    count = bool(head) + head.count(",") if call.is_whole else 1
    # The names must differ from those of the calls inlined in this body. Those bodies are all shorter.
    results = ", ".join(f"_result_{len(call.body)}_{number}" for number in range(count))
    steps = _without_returns(call.body, f"{results or 'local _'} =")
    if steps is None:
        return False
    done[start:start] = (
        lua(f"local {results} repeat" if count else "repeat") + binding + steps + lua("until true")
    )
    done += lua(results)
    return True


def _without_returns(body: Code, assignment: str) -> Code | None:
    """Make each `return` an assignment and a `break`. Give `None` if that would only leave an inner loop."""
    changed: Code = []
    blocks: list[str] = []
    is_loop, returning_from = False, None
    for position, token in enumerate(body):
        word = token.word
        if returning_from == len(blocks) and word in ("end", "else", "elseif"):
            changed += tokens("break", token.origin)
            returning_from = None
        if word == "return" and "function" not in blocks:
            if "loop" in blocks:
                return None
            returning_from = len(blocks)
            if _word(body, position + 1) not in ("end", "else", "elseif", ""):
                changed += tokens(assignment, token.origin)
            continue
        if word in ("for", "while"):
            is_loop = True
        elif BLOCK_DEPTH.get(word) == 1:
            blocks.append("loop" if word == "repeat" or (word == "do" and is_loop) else word)
            is_loop = is_loop and word != "do"
        elif word in BLOCK_DEPTH:
            blocks.pop()
        changed.append(token)
    return changed


def _bracketed(code: Code, opening: int) -> Code:
    """Return what is between the bracket at this position and its partner."""
    depths = accumulate((token.word == "(") - (token.word == ")") for token in islice(code, opening, None))
    return code[opening + 1 : opening + indexOf(depths, 0)]


def _word(code: Code, position: int) -> str:
    return code[position].word if position < len(code) else ""
