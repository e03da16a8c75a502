"""Give every command the connection's options, the two kinds of output, and the exit codes."""

import getpass
import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cached_property, wraps
from typing import Any, NoReturn

import click
from pydantic_core import to_jsonable_python
lazy from rich.console import Console

from guard import Guard, GuardError, GuardUnavailable, RunNotFound, RunStopped, Snapshot, admin
from guard.cli._passwords import masked, real_url
from guard.cli._words import plural, printable

type Decorated = Callable[..., Any]

DEFAULT_URL = "redis://localhost:6379"
DEFAULT_PREFIX = "guard"


class Exit(IntEnum):
    PROBLEMS = 1
    USAGE = 2
    NOT_FOUND = 3
    UNAVAILABLE = 4
    REFUSED = 5
    ENDED = 6
    INTERRUPTED = 130


_EXITS = {
    RunNotFound: Exit.NOT_FOUND,
    GuardUnavailable: Exit.UNAVAILABLE,
    RunStopped: Exit.ENDED,
    GuardError: Exit.REFUSED,
    ValueError: Exit.USAGE,
}


def exit_code(error: Exception) -> Exit:
    return next(code for kind, code in _EXITS.items() if isinstance(error, kind))


class Session:
    """Hold what one command works with: its guard, its consoles, and the runs that it had to leave out."""

    def __init__(self, url: str | None, prefix: str | None, as_json: bool) -> None:
        self.given_url, self.as_json = url, as_json
        self._context = click.get_current_context()
        self.prefix = prefix or os.environ.get("TURNGUARD_PREFIX") or DEFAULT_PREFIX
        self.operator: str | None = None
        self.failures: dict[str, GuardError] = {}
        """The runs that could not be read or changed, which must not hold up the rest."""
        # Users' text is never markup. A pipe has no width, and so cuts and folds nothing.
        self.out, self.err = (
            Console(stderr=is_err, markup=False, emoji=False, highlight=False) for is_err in (False, True)
        )
        if not self.out.is_terminal:
            self.out.width = 10_000

    @cached_property
    def guard(self) -> Guard:
        url = self.given_url or os.environ.get("TURNGUARD_URL") or DEFAULT_URL
        return Guard.from_url(url, self.prefix, worker=self.operator or _login())

    def outlines(self, labels: dict[str, str]) -> Iterator[admin.Outline]:
        self.failures.clear()
        return admin.outlines(self.guard, labels, on_error=self.failures.__setitem__)

    def find(self, run_id: str) -> Snapshot:
        """Read the run with this id, or else the only one whose id begins so."""
        try:
            return self.guard.run(run_id).snapshot()
        except RunNotFound:
            if not (ids := admin.ids(self.guard, run_id)):
                raise
        if len(ids) > 1:
            raise ValueError(f"{len(ids):,} runs begin with {run_id!r}, such as {ids[0]!r} and {ids[1]!r}")
        return self.guard.run(ids[0]).snapshot()

    def summaries(self, labels: dict[str, str], *, live: bool = False) -> Iterator[admin.Summary]:
        self.failures.clear()
        return admin.summaries(self.guard, labels, live=live, on_error=self.failures.__setitem__)

    def emit(self, value: object) -> None:
        """Print one line of JSON, in ASCII, which no terminal takes for a command."""
        click.echo(as_json(value))

    def tell(self, message: str) -> None:
        self.err.print(printable(masked(self._context, message)), soft_wrap=True)

    def fail(self, code: Exit, message: str) -> NoReturn:
        self.tell(f"turnguard: {message}")
        raise click.exceptions.Exit(code)

    def counting[T](self, items: Iterable[T], what: str) -> Iterator[T]:
        """Show on a terminal how many `items` have gone by."""
        if not self.err.is_terminal:
            yield from items
            return
        with self.err.status(f"Reading {what}") as status:
            for count, item in enumerate(items, 1):
                if count % 100 == 0:
                    status.update(f"Read {count:,} {what}")
                yield item


def as_json(value: object) -> str:
    return json.dumps(to_jsonable_python(value), separators=(",", ":"))


def _login() -> str:
    user = "operator"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return f"{user}@{socket.gethostname()}"


def _with_options(function: Decorated) -> Decorated:
    for option in (
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
        click.option("--prefix", help=f"The keys' prefix. [default: $TURNGUARD_PREFIX, or {DEFAULT_PREFIX}]"),
        click.option(
            "--url",
            callback=real_url,
            help=f"The server. [default, except for replay: $TURNGUARD_URL, or {DEFAULT_URL}]",
        ),
    ):
        function = option(function)
    return function


def group_options(function: Decorated) -> Decorated:
    """Let the shared options stand before the command as well as after it."""
    return _with_options(wraps(function)(lambda **shared: function()))


def _earlier(option: str) -> Any:
    """Return a shared option as it was given before the command, to the nearest group."""
    group = click.get_current_context().parent
    while group and group.parent and not group.params[option]:
        group = group.parent
    return group and group.params[option]


def with_session(command: Decorated) -> Decorated:
    """Give a command its `Session`, and turn errors into one line and an exit code."""

    @wraps(command)
    def run(**options: Any) -> None:
        session = Session(*(options.pop(name) or _earlier(name) for name in ("url", "prefix", "as_json")))
        try:
            command(session, **options)
            if session.failures:
                id, failure = next(iter(session.failures.items()))
                count = plural(len(session.failures), "run")
                session.fail(exit_code(failure), f"{count} left out, such as {id!r}: {failure}")
        except (GuardError, ValueError) as error:
            session.fail(exit_code(error), str(error))
        except KeyboardInterrupt:
            raise click.exceptions.Exit(Exit.INTERRUPTED) from None

    return _with_options(run)


def _labels(context: click.Context, parameter: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not (name and equals):
            raise click.BadParameter("write it as NAME=VALUE")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values, and no run has both")
    return labels


label_option = click.option(
    "--label",
    "labels",
    multiple=True,
    callback=_labels,
    metavar="NAME=VALUE",
    help="Only runs with this label. Repeat it to ask for several.",
)
