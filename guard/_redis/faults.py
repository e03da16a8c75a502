"""Tell transient Redis errors from permanent ones, and describe each in words.

An error's text can quote a host, a path, a user or a key. So only its class and its opening words decide.
"""

import re
import ssl

from redis import exceptions

from guard._errors import GuardError

SILENT = "did not answer in time"

_NO_PERMISSION = "NOPERM|ACL failure|The user executing the script can't"
_PERMANENT = {
    "CROSSSLOT|(Script|Command) .* hash to the same slot": "its keys span hash slots",
    "WRONGTYPE": "a key of this run's name holds another type of value; use another prefix or id",
    _NO_PERMISSION: "this user lacks a permission",
    "This instance has cluster support disabled": "it is not a cluster; use a redis:// URL",
}
_SCRIPT_TRIED = "(Lua s|S)cript attempted to .*"
_TRANSIENT = {
    "OOM": "is out of memory",
    "READONLY": "is read-only",
    "LOADING": "is loading its data",
    "MISCONF": "cannot save to disk",
    "NOREPLICAS": "has too few replicas to accept writes",
    "BUSY ": "is busy with a script",
    "MASTERDOWN": "has lost its primary",
    f"CLUSTERDOWN|{_SCRIPT_TRIED}(cluster is down|not served)": "reports that the cluster is down",
    f"TRYAGAIN|{_SCRIPT_TRIED}non local key|Unable to execute multiple keys": (
        "is moving this run to another shard"
    ),
    "ASK|MOVED": "has moved this run to another shard",
    "UNBLOCKED|WAIT cannot be used with": "is no longer the primary",
    "max number of clients": "has too many clients",
}

# redis-py takes these codes off a reply, and gives it a class instead.
_CODES: dict[type[BaseException], str] = {
    exceptions.AskError: "ASK",
    exceptions.BusyLoadingError: "LOADING",
    exceptions.ClusterCrossSlotError: "CROSSSLOT",
    exceptions.ClusterDownError: "CLUSTERDOWN",
    exceptions.MasterDownError: "MASTERDOWN",
    exceptions.MovedError: "MOVED",
    exceptions.NoPermissionError: "NOPERM",
    exceptions.OutOfMemoryError: "OOM",
    exceptions.ReadOnlyError: "READONLY",
    exceptions.TryAgainError: "TRYAGAIN",
}
# Redis 6.2 puts this before an error inside a script.
_SCRIPT_PLACE = re.compile(r"\AError running script \(call to \w+\): (\S+: ?\d+: +)*-?")


class TransientFault(exceptions.RedisError):
    """Report a transient fault that the guard found itself, in words that follow the server's name."""


class ConnectionClosed(exceptions.ConnectionError):
    """The server closed a connection on which a reply was due."""

    def __init__(self) -> None:
        super().__init__("Connection closed by server.")  # as redis-py words it


def transient_cause(error: Exception, server: str) -> str:
    """Describe a transient error, or raise `GuardError` if the error is permanent."""
    if isinstance(error, TransientFault):
        return str(error)
    if isinstance(error, exceptions.AuthenticationError | exceptions.AuthenticationWrongNumberOfArgsError):
        raise GuardError(f"Redis ({server}) refused the user name or password: {error}") from error
    if meaning := _meaning(error, _TRANSIENT):
        return meaning
    if isinstance(error, exceptions.ResponseError):
        raise _refusal(error, server) from error
    return _connection_fault(error, server)


def is_refusal(error: Exception) -> bool:
    """Tell whether Redis has refused a command, and would do so again."""
    return isinstance(error, exceptions.ResponseError) and not _meaning(error, _TRANSIENT)


def lacks_permission(error: BaseException) -> bool:
    """Tell whether an error of redis-py, or the guard's own for it, comes from the user's ACL."""
    cause = error.__cause__ if isinstance(error, GuardError) else error
    return cause is not None and _opens_with(cause, _NO_PERMISSION)


def _refusal(error: exceptions.ResponseError, server: str) -> GuardError:
    # Redis quotes the arguments of a command that it does not know, and AUTH's is the password.
    error.args = (str(error).partition(", with args beginning with")[0],)
    meaning = _meaning(error, _PERMANENT)
    why = f", as {meaning}" if meaning else ""
    return GuardError(f"Redis ({server}) refused the call{why}: {error}")


def _connection_fault(error: Exception, server: str) -> str:
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return SILENT
    if isinstance(error, exceptions.InvalidResponse):
        return "does not speak Redis's protocol; check the port"
    # redis-py raises its other errors while it handles the socket's.
    origin = error.__cause__ or error.__context__
    if str(error) == str(ConnectionClosed()) or isinstance(origin, ConnectionResetError | BrokenPipeError):
        return (
            "took the connection but closed it without an answer. If it is up, it may expect TLS, "
            "or be a proxy such as twemproxy that lacks commands the guard needs"
        )
    if isinstance(origin, ssl.SSLCertVerificationError):
        raise GuardError(f"Redis ({server}) has a certificate that is not trusted: {error}") from error
    return f"cannot be reached: {error}"


def _meaning(error: Exception, meanings: dict[str, str]) -> str | None:
    return next((meaning for opening, meaning in meanings.items() if _opens_with(error, opening)), None)


def _opens_with(error: BaseException, pattern: str) -> bool:
    return bool(re.match(pattern, _CODES.get(type(error)) or _SCRIPT_PLACE.sub("", str(error))))
