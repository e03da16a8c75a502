"""Define `turnguard doctor`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict

import click
lazy from rich.table import Table
lazy from rich.text import Text

from guard import GuardError, GuardUnavailable, admin
from guard.cli._session import Exit, Session, with_session
from guard.cli._words import printable
lazy from guard.cli._checks import Finding, check_permissions, check_server, check_ttls, refused_login

_BARRIERS = {"reachability": Exit.UNAVAILABLE, "login": Exit.REFUSED}
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@with_session
def doctor(session: Session) -> None:
    """Check that this Redis can keep the guard's promises.

    It plays one turn of a run that expires in two seconds. Problems give exit code 1; warnings don't.

    \b
    Example:
      turnguard doctor --url redis+cluster://node1:6379
    """
    findings = list(session.counting(_examine(session), "the servers"))
    if session.as_json:
        session.emit([{"server": server, **asdict(finding)} for server, finding in findings])
    else:
        _print(session, findings)
    problems = {finding.check for _, finding in findings if finding.level == "problem"}
    if problems:
        raise click.exceptions.Exit(max(_BARRIERS.get(check, Exit.PROBLEMS) for check in problems))


def _examine(session: Session) -> Iterator[tuple[str | None, Finding]]:
    try:
        clients = admin.primaries(session.guard)
    except GuardUnavailable as error:
        remedy = "Check the URL, and the Sentinels or nodes that it names."
        yield None, Finding("reachability", "problem", str(error), remedy)
        return
    except GuardError as error:
        yield None, refused_login(error)
        return
    with ExitStack() as stack:
        are_reachable = True
        for server, client in clients.items():
            for finding in check_server(server, stack.enter_context(client)):
                are_reachable &= finding.check not in _BARRIERS
                yield server, finding
        if are_reachable:
            yield None, check_permissions(session.guard, client)
            yield None, check_ttls(session.guard)


def _print(session: Session, findings: list[tuple[str | None, Finding]]) -> None:
    if not session.out.is_terminal:
        for server, finding in findings:
            cells = (server, finding.level, finding.check, finding.message, finding.remedy)
            click.echo("\t".join(printable(cell or "-") for cell in cells))
        return
    for server in dict.fromkeys(server for server, _ in findings):
        table = Table.grid(padding=(0, 2))
        for width in (7, 12):
            table.add_column(min_width=width, no_wrap=True)
        table.add_column(overflow="fold")
        for finding in (finding for place, finding in findings if place == server):
            words = Text(printable(finding.message))
            if finding.remedy:
                words.append(f"\n{finding.remedy}", "bold")
            table.add_row(Text(finding.level, _COLOURS[finding.level]), finding.check, words)
        session.out.print(Text(printable(server or "All servers"), "bold underline"), table)
