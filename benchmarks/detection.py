"""Replay recorded runs through the guard and its peers, and print the tables of docs/detection.md.

python -m benchmarks.detection DIR
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import click

from guard import Guard, Policy
from guard.replay import BadRecord, RecordedRun, read_runs, replay
from tests.support.servers import RedisServer

# Gives the number of the turn at which it stops a run, or None.
Detector = Callable[[RecordedRun], int | None]

POLICIES = {"turnguard": Policy(), "`error_scopes={}`": Policy(error_scopes={})}
ALL = "all"


@dataclass
class Score:
    successful: int = 0
    stopped: int = 0
    failed_turns: int = 0
    saved: int = 0

    def add(self, run: RecordedRun, stopped_at: int | None) -> None:
        if run.success:
            self.successful += 1
            self.stopped += stopped_at is not None
        else:
            self.failed_turns += len(run.turns)
            self.saved += 0 if stopped_at is None else len(run.turns) - stopped_at

    @property
    def share_saved(self) -> float:
        return self.saved / self.failed_turns if self.failed_turns else 0.0


def labelled_runs(directory: Path) -> Iterator[RecordedRun]:
    for run in read_runs([directory]):
        if isinstance(run, BadRecord):
            raise click.ClickException(str(run))
        if run.success is None:
            raise click.ClickException(f"run {run.id!r} does not say whether it succeeded")
        yield run


def guard_stop(guard: Guard, policy: Policy, run: RecordedRun) -> int | None:
    played = replay(guard, run, policy)
    return len(run.turns) - played.turns_saved if played.stopped else None


def step_cap(runs: list[RecordedRun], stopped: int) -> tuple[str, Detector]:
    """The lowest cap on turns that stops no more than `stopped` successful runs, and its name."""
    lengths = sorted((len(run.turns) for run in runs if run.success), reverse=True)
    cap = lengths[stopped] if stopped < len(lengths) else 0
    return f"a cap of {cap} turns", lambda run: cap if len(run.turns) > cap else None


def peer_detectors() -> dict[str, Detector]:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing OpenHands fetches a price list
    os.environ["OPENHANDS_SUPPRESS_BANNER"] = "1"
    logging.disable(logging.WARNING)  # OpenHands logs every hit
    try:
        from benchmarks.peers import PEERS
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error}: install benchmarks/peers.txt, or pass --no-peers") from error
    return PEERS


def score(detector: Detector, runs: list[RecordedRun]) -> dict[str, Score]:
    """A score for each source, and last for all of them."""
    sources: dict[str, Score] = defaultdict(Score)
    total = Score()
    for run in runs:
        stopped_at = detector(run)
        sources[str(run.source)].add(run, stopped_at)
        total.add(run, stopped_at)
    return {**dict(sorted(sources.items())), ALL: total}


def print_row(*cells: str) -> None:
    click.echo(f"| {' | '.join(cells)} |")


def print_header(*cells: str) -> None:
    click.echo()
    print_row(*cells)
    click.echo("|---" + "|--:" * (len(cells) - 1) + "|")


def print_tables(scores: dict[str, dict[str, Score]]) -> None:
    columns = list(scores.values())
    print_header("successful runs stopped", "of", *scores)
    for source, first in columns[0].items():
        print_row(source, f"{first.successful:,}", *(str(column[source].stopped) for column in columns))
    print_header("failed runs' turns saved", "of", *scores)
    for source, first in columns[0].items():
        shares = (f"{column[source].share_saved:.1%}" for column in columns)
        print_row(source, f"{first.failed_turns:,}", *shares)
    means = (fmean(each.share_saved for name, each in column.items() if name != ALL) for column in columns)
    print_row("mean of the sources", "", *(f"{mean:.1%}" for mean in means))


@click.command()
@click.argument("directory", type=click.Path(exists=True, path_type=Path))
@click.option("--peers/--no-peers", default=True, help="Run the peers of benchmarks/peers.txt too.")
def main(directory: Path, peers: bool) -> None:
    """Score loop detectors on the recorded runs in DIRECTORY, which must say whether they succeeded."""
    runs = list(labelled_runs(directory))
    if not runs:
        raise click.ClickException(f"{directory} holds no runs")
    others = peer_detectors() if peers else {}
    with (
        TemporaryDirectory() as files,
        RedisServer(Path(files)) as server,
        Guard.from_url(server.url) as guard,
    ):
        scores = {name: score(partial(guard_stop, guard, policy), runs) for name, policy in POLICIES.items()}
    name, cap = step_cap(runs, scores["turnguard"][ALL].stopped)
    print_tables(scores | {name: score(detector, runs) for name, detector in {name: cap, **others}.items()})


if __name__ == "__main__":
    main()
