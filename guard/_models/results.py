"""What a tool call returned."""

from dataclasses import dataclass


@dataclass(slots=True)
class ToolResult:
    """One tool call and its outcome. Only digests of `arguments` and `result` reach Redis.

    `error` is a code such as "policy_denied". `True` or an exception mean "tool_error", and the
    exception's class and message count as part of the result. `None`, `False` and "" mean success.
    """

    tool: str
    arguments: object
    result: object
    error: str | bool | BaseException | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.tool, str):
            raise TypeError(f"tool must be a str, not {type(self.tool).__name__}")
        if not (self.error is None or isinstance(self.error, str | bool | BaseException)):
            raise TypeError(f"error must be a code, a bool or an exception, not {type(self.error).__name__}")

    @property
    def code(self) -> str | None:
        """The error code, or `None` for a success."""
        if self.error is None or self.error is False:
            return None
        return self.error or None if isinstance(self.error, str) else "tool_error"
