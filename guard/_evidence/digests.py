"""Turn tool results into the digests and flags that the scripts judge."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from pydantic_core import from_json
from xxhash import xxh3_64_hexdigest

from guard._evidence import gists
from guard._evidence.canonical import NO_OMISSIONS, Omissions, json_or_text
from guard._evidence.fingerprint import Content, fingerprint, packed
from guard._models.policy import ToolRule, tool_rules
from guard._models.results import ToolResult

_NAME_CHARACTERS = 64
_UNSAFE = re.compile(r"[^A-Za-z0-9_.:/-]")
_ECHO_BYTES = 200
_TELLING_BYTES = 64


class _ToolProfile(NamedTuple):
    """Hold what is the same for every result of one tool."""

    digest: str
    fields: dict[str, object]
    argument_omissions: Omissions
    result_omissions: Omissions


class Rules:
    """Digest tool results under a policy's tool rules and error scopes."""

    def __init__(
        self,
        tools: Mapping[str, ToolRule],
        error_scopes: Mapping[str, str],
        name: str | None = None,
        preview: int = 0,
    ) -> None:
        self._tools, self._error_scopes, self._preview = tools, error_scopes, preview
        self.name = name
        """The digest by which a turn's token names these rules."""
        self._tool = lru_cache(1024)(self._profile)

    def digests(self, results: Iterable[ToolResult]) -> list[dict[str, object]]:
        """Return the fields of each result, as lua/lib/rules/results.lua lists them."""
        return list(map(self._digest, results))

    def _digest(self, result: ToolResult) -> dict[str, object]:
        tool = self._tool(result.tool)
        given = json_or_text(result.arguments) if isinstance(result.arguments, str) else result.arguments
        digest, arguments = packed(given, tool.argument_omissions)
        call, code = _combine(tool.digest + digest), result.code
        if code is None:
            fields = _success(tool, call, arguments, result)
        else:
            fields = _failure(tool, call, arguments, result, code, self._error_scopes.get(code))
        if result.seconds:
            fields["seconds"] = result.seconds
        if result.progress is not None:
            fields["progress"] = result.progress
        if self._preview:
            fields["preview"] = gists.preview(arguments, self._preview)
        fields |= tool.fields
        return fields

    def _profile(self, name: str) -> _ToolProfile:
        matches = (rule for glob, rule in self._tools.items() if fnmatchcase(name, glob))
        rule = self._tools.get(name) or next(matches, None) or ToolRule.model_construct()
        fields: dict[str, object] = {"tool": _safe_name(name)}
        if rule.poll:
            fields["poll"] = True
        if not rule.progress:
            fields["never_progress"] = True
        if name == "think" and name not in self._tools:  # each thought is new, and none is news
            fields["gist"] = False
        return _ToolProfile(
            fingerprint(name),
            fields,
            _omissions(rule.ignore_arguments, rule),
            _omissions(rule.ignore_result, rule),
        )


def _success(tool: _ToolProfile, call: str, arguments: Content, result: ToolResult) -> dict[str, object]:
    output, content = packed(result.result, tool.result_omissions)
    quiet, size = gists.gist(output, content)
    fields: dict[str, object] = {
        "call": call,
        "evidence": _combine(call + output),
        "output": _combine(tool.digest + quiet),
    }
    if quiet != output:
        fields["gist"] = _combine(call + quiet)
    if size >= _ECHO_BYTES and size > gists.size(arguments):
        fields["may_echo"] = True
    return fields


def _failure(
    tool: _ToolProfile, call: str, arguments: Content, result: ToolResult, code: str, scope: str | None
) -> dict[str, object]:
    code_digest = fingerprint(code)
    parts = [result.result, result.error] if isinstance(result.error, BaseException) else [result.result]
    output, quiet, size = "", "", 0
    for part in parts:
        digest, content = packed(part, tool.result_omissions)
        if isinstance(part, BaseException):
            content = _message(part, tool.result_omissions) or content
        gist, gist_size = gists.gist(digest, content)
        output, quiet, size = output + digest, quiet + gist, size + gist_size

    narrowed_by = {"call": call + output, "result": output, None: ""}[scope]
    fields: dict[str, object] = {
        "call": call,
        "evidence": _combine(call + output + code_digest),
        "error": _safe_name(code),
        "cause": _combine(tool.digest + code_digest + narrowed_by),
        "scoped_by_call": scope == "call",
    }
    # Such an output says nothing without its call: most searches that find nothing look the same.
    subject = call if size < _TELLING_BYTES or code == "not_found" else tool.digest
    if (gist_digest := _combine(subject + quiet + code_digest)) != fields["evidence"]:
        fields["gist"] = gist_digest
    if gists.sleeps(arguments):
        fields["sleeps"] = True
    return fields


def _message(error: BaseException, omissions: Omissions) -> Content:
    """Return an exception's text, in which noise can be found, or nothing if it has none to give."""
    try:
        _, content = packed(f"{type(error).__qualname__}: {error}", omissions)
    except Exception:  # users' exceptions can raise anything
        return ""
    return content


NO_RULES = Rules({}, {})
_known: WeakValueDictionary[str | None, Rules] = WeakValueDictionary()
known_rules = _known.get


@lru_cache(256)
def stored_rules(tools: str, error_scopes: str, lane_tools: str = "{}", preview: int = 0) -> Rules:
    """Build the rules from the JSON that `begin` returns, so that a worker needs only the run's id."""
    name, own = _combine(f"{tools}{error_scopes}{lane_tools}{preview}"), from_json(lane_tools)
    inherited = {pattern: rule for pattern, rule in from_json(tools).items() if pattern not in own}
    rules = _known[name] = Rules(tool_rules(own | inherited), from_json(error_scopes), name, preview)
    return rules


def _omissions(keys: Sequence[str], rule: ToolRule) -> Omissions:
    if not (keys or rule.mask):
        return NO_OMISSIONS
    return Omissions(frozenset(keys), tuple(map(re.compile, rule.mask)))


def _combine(digests: str) -> str:
    return xxh3_64_hexdigest(digests.encode())


def _safe_name(name: str) -> str:
    """Make a tool name or an error code safe for a prompt, since a model may have made it up."""
    return _UNSAFE.sub("_", name[:_NAME_CHARACTERS]) or "_"
