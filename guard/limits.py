"""State the sizes that the guard accepts, and refuse any other value by its name."""

import re
from collections.abc import Mapping
from decimal import Decimal

ID_BYTES = 256
CHECKPOINT_BYTES = 1024
KEY_BYTES = 1024
LABEL_BYTES = 1024
LABELS = 64
NOTE_CHARACTERS = 2000
PAYLOAD_BYTES = 2_000_000
PREVIEW_CHARACTERS = 1000
RESULTS = 10_000
# Lua counts in doubles and its JSON keeps 14 digits; these keep every figure exact.
COUNT = 10**12
REPORT_DOLLARS = 10_000
BUDGET_DOLLARS = 1_000_000
LEASE_SECONDS = 30 * 24 * 3600

_PASSWORD = re.compile(
    r"""
      (redis|valkey|unix)(s?\+\w+|s)? (:/|//) \S*@  # in our URLs, even with a / in it or a slip before it
    | ://[^\s/:@]*: (?!\d+[\s?\#]) [^/]*@           # in any other, unless that is a port
    | (^|[=/]) :\S+@                                # with no scheme
    | [?&,;] \w*password=.                          # as an option
    """,
    re.IGNORECASE | re.VERBOSE,
)


def has_password(text: str) -> bool:
    """Tell whether `text` holds a URL with a password, well formed or not."""
    return bool(_PASSWORD.search(text))


def checked_text(name: str, value: str, most_bytes: int, *, may_be_empty: bool = False) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if not (value or may_be_empty):
        raise ValueError(f"{name} must not be empty")
    try:
        too_long = len(value) > most_bytes or len(value.encode()) > most_bytes
    except UnicodeEncodeError:
        raise ValueError(f"{name} must be valid text, but has a lone surrogate") from None
    if too_long:
        raise ValueError(f"{name} is too long: the limit is {most_bytes:,} bytes")
    return str.__str__(value)  # an enum member's value, not its name


def checked_count(name: str, value: int, least: int = 0) -> int:
    if type(value) is int and least <= value <= COUNT:
        return value
    if not isinstance(value, int) or isinstance(value, bool):
        refusal = ValueError if isinstance(value, float) and not 0 <= value <= COUNT else TypeError
        raise refusal(f"{name} must be a whole number from {least}, not {value!r:.40}")
    if not least <= value <= COUNT:
        raise ValueError(f"{name} must be from {least} to {COUNT:,}")
    return value


def check_amount(name: str, value: float | Decimal, most: int, unit: str) -> None:
    if not isinstance(value, int | float | Decimal) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of {unit}, not {type(value).__name__}")
    if value != value or not 0 <= value <= most:
        raise ValueError(f"{name} must be a finite number of {unit}, from 0 to {most:,}")


def check_seconds(name: str, value: float, *, may_be_zero: bool = False) -> None:
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not 0 <= value <= LEASE_SECONDS or not (value or may_be_zero):
        least = "at least" if may_be_zero else "more than"
        raise ValueError(f"{name} must be {least} 0 seconds and at most {LEASE_SECONDS:,}, not {value}")


def checked_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must be a mapping of str to str, not {type(labels).__name__}")
    if len(labels) > LABELS:
        raise ValueError(f"too many labels: the limit is {LABELS}")
    checked = {}
    for name, value in labels.items():
        key = checked_text("a name in labels", name, LABEL_BYTES)
        checked[key] = checked_text(f"labels[{name!r}]", value, LABEL_BYTES, may_be_empty=True)
    return checked
