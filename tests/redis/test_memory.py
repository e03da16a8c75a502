from hashlib import sha1

import pytest
from redis.exceptions import NoScriptError, ResponseError

from guard._completion import complete
from guard._redis import targets
from guard._redis.transport import TimedCall, Transport


@pytest.fixture
def send():
    transport = Transport(targets.from_url("memory://", is_async=False), None, is_async=False)
    return lambda *command: complete(TimedCall(transport).send(b"key", command))


def test_a_script_is_compiled_once_and_then_known_by_its_digest(send):
    source = b"return {KEYS[1], ARGV[1]} -- with a last comment"
    sha = sha1(source).hexdigest().encode()
    with pytest.raises(NoScriptError):
        send("EVALSHA", sha, 1, "k", "a")
    assert send("EVAL", source, 1, "k", "a") == send(b"EVALSHA", sha, 1, "k", "a") == [b"k", b"a"]
    assert (len(send("FUNCTION", "LIST")), send("SCRIPT", "EXISTS", sha)) == (1, [0])


def test_an_error_has_the_line_of_the_script(send):
    with pytest.raises(ResponseError, match=r"user_script:2\b"):
        send("EVAL", b"local none\nreturn none + 1", 0)
