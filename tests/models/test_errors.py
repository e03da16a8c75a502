import json
import pickle

import pytest

from guard import Guard, GuardUnavailable, RunNotFound, RunStopped, TurnBusy, TurnDone

ERRORS = [
    RunStopped("r", Guard.from_url("memory://").start("r").stop("a\x1b[2Jnote")),
    RunNotFound("r"),
    TurnBusy("r", "main", 3, 1.5),
    TurnDone("r", "main", 3, "saved", False, True),
    GuardUnavailable("Redis is away"),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_an_error_survives_json_and_pickle(error):
    for copy in (type(error)(*json.loads(json.dumps(error.args))), pickle.loads(pickle.dumps(error))):
        assert (type(copy), vars(copy), str(copy)) == (type(error), vars(error), str(error))
    assert str(error).isprintable()
