"""Reads recorded runs from files and folders, one at a time."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from guard import limits
from guard.replay import _json
from guard.replay._formats import recorded_run
from guard.replay._recorded import BadRecord, RecordedRun

_LINES = (".jsonl", ".ndjson")


def read_runs(
    paths: Iterable[str | PathLike[str]],
    error_prefixes: Sequence[str] = (),
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> Iterator[RecordedRun | BadRecord]:
    """Yields each run in the files and folders, or a `BadRecord` in place of one that can't be read.

    A result whose text starts with one of `error_prefixes` is a failure. `on_progress` gets the number of
    bytes read so far, and the total.
    """
    prefixes = (error_prefixes,) if isinstance(error_prefixes, str) else tuple(error_prefixes)
    if "" in prefixes:
        raise ValueError("an empty error prefix would make every result a failure")
    files = {file.resolve(): file for path in paths for file in _files(Path(path))}.values()
    done, total = 0, sum(file.stat().st_size for file in files)
    for file in files:
        line = 0
        try:
            with file.open("rb") as raw:
                stream: Any = gzip.open(raw) if file.suffix.lower() == ".gz" else raw  # noqa: SIM115
                found = _json.lines(stream) if _name(file).endswith(_LINES) else _json.document(stream)
                for line, value in _json.records(found):
                    yield _run(value, file, line, prefixes)
                    on_progress(done + (0 if raw.closed else raw.tell()), total)
            if not line:
                yield BadRecord(str(file), 1, "the file holds no run")
        except (OSError, EOFError, zlib.error) as error:
            yield BadRecord(str(file), line + 1, f"the file can't be read on: {error}")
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


def _run(value: object, file: Path, line: int, error_prefixes: tuple[str, ...]) -> RecordedRun | BadRecord:
    if isinstance(value, ValueError):
        return BadRecord(str(file), line, str(value))
    try:
        run = recorded_run(value, f"{file}:{line}", file.name.partition(".")[0], error_prefixes)
        if any(len(turn.results) > limits.RESULTS for turn in run.turns):
            raise ValueError(f"a turn has more than {limits.RESULTS:,} calls")
    except (ValueError, TypeError) as error:
        return BadRecord(str(file), line, str(error))
    return run
