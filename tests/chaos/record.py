"""What the workers and the producer saw, kept in files, where no fault of Redis can reach it."""

import json
from collections import defaultdict
from types import SimpleNamespace


class Record:
    def __init__(self, directory):
        self.directory, self.path = directory, directory / "record.jsonl"
        self.path.touch()

    def note(self, run_id, kind, **facts):
        """One appending write, so all processes share one order, and a kill loses nothing noted."""
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps({"run": run_id, "kind": kind, **facts}).encode() + b"\n")

    def claim(self, name):
        """True for the first process to ask, and for no other."""
        try:
            (self.directory / f"{name}.claimed").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def count(self, kind):
        return self.path.read_text().count(f'"kind": "{kind}"')

    def by_run(self):
        notes = defaultdict(list)
        for line in self.path.read_text().splitlines():
            note = SimpleNamespace(**json.loads(line))
            notes[note.run].append(note)
        return notes


def only(kind, notes):
    return [note for note in notes if note.kind == kind]
