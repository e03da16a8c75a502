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
from itertools import accumulate

from guard._store.linker.tokens import BLOCK_DEPTH, OPERATORS, Code, Token, starts_statement, tokens

MOST_TOKENS = 400

_HEAD = re.compile(r"(?<!\S)(?:(?:if|return)(?: not)?|(?:local )?\w+(?: \.\w+)?(?: , \w+)* =|)$")
_LONGEST_HEAD = 16
_GOES_ON = re.compile(r"[.:,(\[].*")


def inlined(code: Code) -> Code:
    done: Code = []
    position = 0
    while position < len(code):
        callee = code[position].definition
        if (
            callee
            and callee.is_function
            and len(callee.code) <= MOST_TOKENS
            and _word(code, position + 1) == "("
        ):
            end = _closing_bracket(code, position + 1)
            following = _word(code, end + 1)
            is_whole = not (following in OPERATORS or _GOES_ON.fullmatch(following))
            if _replace_call(done, code[position], callee.code, code[position + 2 : end], is_whole):
                position = end + 1
                continue
        done.append(code[position])
        position += 1
    return done


def _replace_call(done: Code, call: Token, function: Code, arguments: Code, is_whole: bool) -> bool:
    """Add the function's body to the code so far, if the call is one that can be replaced."""
    found = _HEAD.search(" ".join(token.word for token in done[-_LONGEST_HEAD:]))
    head = found[0].split() if found else []
    start = len(done) - len(head)
    after_parameters = _closing_bracket(function, 1)
    parameters, body = function[2:after_parameters], function[after_parameters + 1 : -1]
    if not starts_statement(done, start) or _word(parameters, len(parameters) - 1) == "...":
        return False

    def lua(text: str) -> Code:
        return tokens(text, call.origin)

    binding = [*lua("local"), *(parameters or lua("_"))] + ([*lua("="), *arguments] if arguments else [])
    if head == ["return"] and is_whole:
        done[start:] = [*lua("do"), *binding, *lua("do"), *body, *lua("end return end")]
        return True
    count = (bool(head) + head.count(",")) if is_whole else 1
    # A body is longer than any that is inlined in it, so its results are never hidden by theirs.
    results = ", ".join(f"_result_{len(body)}_{number}" for number in range(count))
    steps = _without_returns(body, f"{results or 'local _'} =")
    if steps is None:
        return False
    done[start:start] = [
        *lua(f"local {results} repeat" if count else "repeat"),
        *binding,
        *steps,
        *lua("until true"),
    ]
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


def _closing_bracket(code: Code, opening: int) -> int:
    depths = accumulate((token.word == "(") - (token.word == ")") for token in code[opening:])
    return next(position for position, depth in enumerate(depths, opening) if not depth)


def _word(code: Code, position: int) -> str:
    return code[position].word if 0 <= position < len(code) else ""
