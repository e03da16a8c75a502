"""Read recorded runs from files and folders, one at a time."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from guard.replay import _json
from guard.replay._recorded import BadRecord, OnProgress, RecordedRun, ignore_progress
from guard.replay._records import runs_among

MOST_BAD_AT_FIRST = 1000
_LINES = (".jsonl", ".ndjson")

type Found = Iterator[RecordedRun | BadRecord]


def read_runs(
    paths: Iterable[str | PathLike[str]],
    error_prefixes: Sequence[str] = (),
    on_progress: OnProgress = ignore_progress,
) -> Found:
    """Yield each run in the files and folders, or a `BadRecord` in place of one that can't be read.

    A result whose text starts with one of `error_prefixes` is a failure. `on_progress` gets the number of
    bytes read so far, and the total.
    """
    prefixes = (error_prefixes,) if isinstance(error_prefixes, str) else tuple(error_prefixes)
    if "" in prefixes:
        raise ValueError("an empty error prefix would make every result a failure")
    files = {file.resolve(): file for path in paths for file in _files(Path(path))}.values()
    done, total = 0, sum(file.stat().st_size for file in files)

    def on_offset(offset: int) -> None:
        on_progress(done + offset, total)

    for file in files:
        for found in _refused_once(_read(file, on_offset), file):
            if prefixes and isinstance(found, RecordedRun):
                _mark_failures(found, prefixes)
            yield found
        done += file.stat().st_size


def _name(file: Path) -> str:
    return file.name.lower().removesuffix(".gz")


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if _name(file).endswith((".json", *_LINES))
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise ValueError(f"{path}: this folder has no .json or .jsonl file")
    return files


def _read(file: Path, on_offset: Callable[[int], None]) -> Found:
    line = 0

    def watched(values: _json.Values) -> _json.Values:
        nonlocal line
        for line, value in values:
            on_offset(raw.tell() if raw.seekable() else 0)
            yield line, value

    try:
        with file.open("rb") as raw:
            stream: Any = gzip.open(raw) if file.suffix.lower() == ".gz" else raw  # noqa: SIM115
            for values in _json.sequences(stream, by_line=_name(file).endswith(_LINES)):
                yield from runs_among(watched(values), file)
    except (OSError, EOFError, zlib.error) as error:
        yield BadRecord(str(file), line + 1, f"the file can't be read on: {error}")


def _refused_once(found: Found, file: Path) -> Found:
    """Passes on what a file holds, or just one cause if it has no run that can be read."""
    bad: list[BadRecord] = []
    for record in found:
        if isinstance(record, RecordedRun):
            yield from chain(bad, [record], found)
            return
        bad.append(record)
        if len(bad) == MOST_BAD_AT_FIRST:
            yield replace(bad[0], cause=f"{bad[0].cause}; gave up after {len(bad):,} bad records")
            return
    first = bad[0] if bad else BadRecord(str(file), 1, "the file holds no run")
    yield replace(first, cause=f"{first.cause}; nor can the rest be read") if bad[1:] else first


def _mark_failures(run: RecordedRun, prefixes: tuple[str, ...]) -> None:
    for result in (result for turn in run.turns for result in turn.results):
        if isinstance(result.result, str) and result.result.lstrip().startswith(prefixes):
            result.error = result.error or True
