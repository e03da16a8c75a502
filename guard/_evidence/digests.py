"""Turns tool results into the digests and flags that the scripts judge."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from pydantic_core import from_json
from xxhash import xxh3_64_hexdigest

from guard._evidence.canonical import NO_OMISSIONS, Omissions, json_or_text
from guard._evidence.fingerprint import fingerprint
from guard._models.policy import ToolRule, tool_rules
from guard._models.results import ToolResult

_NAME_CHARACTERS = 64


class _ToolProfile(NamedTuple):
    """Holds what is the same for every result of one tool."""

    digest: str
    fields: dict[str, object]
    argument_omissions: Omissions
    result_omissions: Omissions


class Rules:
    """Digests tool results under a policy's tool rules and error scopes."""

    def __init__(
        self, tools: Mapping[str, ToolRule], error_scopes: Mapping[str, str], name: str | None = None
    ) -> None:
        self._tools, self._error_scopes = tools, error_scopes
        self.name = name
        """The digest by which a turn's token names these rules."""
        self._tool = lru_cache(1024)(self._profile)

    def digests(self, results: Iterable[ToolResult]) -> list[dict[str, object]]:
        return list(map(self._digest, results))

    def _digest(self, result: ToolResult) -> dict[str, object]:
        tool = self._tool(result.tool)
        arguments = json_or_text(result.arguments) if isinstance(result.arguments, str) else result.arguments
        call = _combine(tool.digest + fingerprint(arguments, tool.argument_omissions))
        output = fingerprint(result.result, tool.result_omissions)
        code = result.code
        if code is None:
            return {**tool.fields, "call": call, "evidence": _combine(call + output)}

        if isinstance(result.error, BaseException):
            output += fingerprint(result.error, tool.result_omissions)
        code_digest, scope = fingerprint(code), self._error_scopes.get(code)
        narrowed_by = {"call": call + output, "result": output, None: ""}[scope]
        return {
            **tool.fields,
            "call": call,
            "evidence": _combine(call + output + code_digest),
            "error": _safe_name(code),
            "cause": _combine(tool.digest + code_digest + narrowed_by),
            "scoped_by_call": scope == "call",
        }

    def _profile(self, name: str) -> _ToolProfile:
        matches = (rule for glob, rule in self._tools.items() if fnmatchcase(name, glob))
        rule = self._tools.get(name) or next(matches, None) or ToolRule.model_construct()
        fields: dict[str, object] = {"tool": _safe_name(name)}
        if rule.poll:
            fields["poll"] = True
        if not rule.progress:
            fields["never_progress"] = True
        return _ToolProfile(
            fingerprint(name),
            fields,
            _omissions(rule.ignore_arguments, rule),
            _omissions(rule.ignore_result, rule),
        )


NO_RULES = Rules({}, {})
_known: WeakValueDictionary[str | None, Rules] = WeakValueDictionary()
known_rules = _known.get


@lru_cache(256)
def stored_rules(tools: str, error_scopes: str, lane_tools: str = "{}") -> Rules:
    """Builds the rules from the JSON that `begin` returns, so that a worker needs only the run's id."""
    name, own = _combine(tools + error_scopes + lane_tools), from_json(lane_tools)
    inherited = {pattern: rule for pattern, rule in from_json(tools).items() if pattern not in own}
    rules = _known[name] = Rules(tool_rules(own | inherited), from_json(error_scopes), name)
    return rules


def _omissions(keys: Sequence[str], rule: ToolRule) -> Omissions:
    return (
        Omissions(frozenset(keys), tuple(map(re.compile, rule.mask))) if keys or rule.mask else NO_OMISSIONS
    )


def _combine(digests: str) -> str:
    return xxh3_64_hexdigest(digests.encode())


def _safe_name(name: str) -> str:
    """Makes a tool name or an error code safe for a prompt, since a model may have made it up."""
    return re.sub(r"[^A-Za-z0-9_.:/-]", "_", name[:_NAME_CHARACTERS]) or "_"
