"""This module tells transient Redis errors from permanent ones, and describes each in words."""

from redis import exceptions

from guard._errors import GuardError

SILENT = "did not answer in time"

# Redis 6.2 wraps an error inside a script in prose of its own, so the text is all there is to go by.
_PERMANENT = {
    ("wrongtype",): "a key of this run's name holds another type of value; use another prefix or id",
    (
        "noperm",
        "no permissions",
        "can't run this command",
        "can't access",
        "acl failure",
    ): "this user lacks a permission",
    ("cluster support disabled",): "it is not a cluster; use a redis:// URL",
}
_TRANSIENT = {
    ("used memory >", "oom "): "is out of memory",
    ("read only", "readonly"): "is read-only",
    ("loading",): "is loading its data",
    ("misconf", "errors writing to"): "cannot save to disk",
    ("noreplicas", "good replicas"): "has too few replicas to accept writes",
    ("busy running",): "is busy with a script",
    ("masterdown", "link with master"): "has lost its primary",
    ("clusterdown", "cluster is down", "not served"): "reports that the cluster is down",
    ("tryagain", "rehashing of slot", "non local key"): "is moving this run to another shard",
    ("unblocked",): "is no longer the primary",
}


class TransientFault(exceptions.RedisError):
    """Reports a transient fault that the guard found itself, in words that follow the server's name."""


def transient_cause(error: Exception, server: str) -> str:
    """Describe a transient error, or raise `GuardError` if the error is permanent."""
    if isinstance(error, TransientFault):
        return str(error)
    text = str(error).lower()
    if isinstance(error, exceptions.AuthenticationError | exceptions.AuthenticationWrongNumberOfArgsError):
        raise GuardError(f"Redis ({server}) refused the user name or password: {error}") from error
    if "certificate verify failed" in text:
        raise GuardError(f"Redis ({server}) has a certificate that is not trusted: {error}") from error
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return SILENT
    if isinstance(error, exceptions.AskError):
        return "has moved this run to another shard"
    for signs, meaning in _PERMANENT.items():
        if any(sign in text for sign in signs):
            raise GuardError(f"Redis ({server}) refused the call, as {meaning}: {error}") from error
    for signs, meaning in _TRANSIENT.items():
        if any(sign in text for sign in signs):
            return meaning
    if isinstance(error, exceptions.ResponseError):
        raise GuardError(f"Redis ({server}) refused the call: {error}") from error
    return f"cannot be reached: {error}"
