"""Assemble the `turnguard` command."""

import click

from guard.cli import _control, _doctor, _list, _replay, _shared, _show, _spend, _sweep, _timeline, _top
from guard.cli._passwords import PasswordSafeGroup
from guard.cli._session import group_options


@click.group(cls=PasswordSafeGroup, context_settings={"help_option_names": ["-h", "--help"]})
@group_options
@click.version_option(package_name="turnguard")
def main() -> None:
    """See and control the agent runs in a Redis.

    \b
    Example:
      export TURNGUARD_URL=redis://localhost:6379
      turnguard list --status active --sort tokens

    \b
    Exit codes:
      0  done                          4  Redis is unavailable
      1  problems found, or declined   5  Redis refused, as over a password
      2  bad arguments                 6  the run has ended already
      3  no such run                 130  interrupted
    """


for _command in (
    _list.list_runs,
    _top.top,
    _show.show,
    _timeline.events,
    _timeline.watch,
    _control.stop,
    _control.pause,
    _control.resume,
    _control.extend,
    _control.steer,
    _shared.budget,
    _spend.spend,
    _sweep.sweep,
    _doctor.doctor,
    _replay.replay,
):
    main.add_command(_command)
