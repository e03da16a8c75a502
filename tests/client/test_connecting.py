import asyncio
import subprocess
import sys
import traceback

import pytest
import redis
import redis.asyncio

from guard import AsyncGuard, Guard, GuardUnavailable, RunNotFound
from tests.support.servers import RedisServer, free_port, wait_until


def test_each_memory_guard_has_a_store_of_its_own(connect):
    assert connect("memory://").start("r").begin().finish().outcome == "completed"
    with pytest.raises(RunNotFound):
        connect("memory://").run("r").begin()


def test_a_client_gives_its_server_and_database(server, face, connect):
    client = (redis if face == "sync" else redis.asyncio).Redis(
        host="127.0.0.1", port=server.port, db=3, decode_responses=True
    )
    connect(client, prefix="mine").start("r").begin()
    assert connect(f"{server.url}/3", prefix="mine").run("r").snapshot().turns == 1


def test_a_unix_socket(tmp_path_factory, connect):
    path = tmp_path_factory.mktemp("unix") / "s"
    with RedisServer(path.parent, "--unixsocket", path):
        wait_until(path.exists, "the socket")
        assert connect(f"unix://{path}").start("r").begin().number == 1


def test_a_client_of_the_other_kind_is_refused():
    with pytest.raises(TypeError, match="AsyncGuard is for asyncio"):
        Guard(redis.asyncio.Redis(host="127.0.0.1", port=free_port()))
    with pytest.raises(TypeError, match="from_url"):
        AsyncGuard("memory://")


@pytest.mark.parametrize(
    "url",
    [
        "http://:{}@127.0.0.1",
        ":{}@127.0.0.1",
        "redis://user:{}/1@127.0.0.1",
        "redis://:{}#@127.0.0.1",
        "redis://:{}?@127.0.0.1",
        "redis://:{}@127.0.0.1:port",
        "redis://default:1?{}@127.0.0.1",
        "unix://:x/{}@/tmp/socket",
        "redis://127.0.0.1?pasword={}",
        "redis+cluster://user:{}/@127.0.0.1",
        "redis+sentinel://:{}@127.0.0.1",
        "redis:///:{}@127.0.0.1",
        "redis://redis://:{}@127.0.0.1",
        "redis://127.0.0.1&password={}",
        "redis+cluster://127.0.0.1,password={}",
        "redis+cluster://127.0.0.1,other&password={}",
        "redis+sentinel://127.0.0.1/service&password={}",
        "unix:///:{}@/tmp/socket",
        "unix:///tmp/socket&password={}",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    password = "hunter2"
    with pytest.raises(ValueError, match="url") as caught:
        Guard.from_url(url.format(password))
    assert password not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "slip",
    [
        lambda url: Guard(url),
        lambda url: Guard(redis.Redis(url)),
        lambda url: Guard(redis.Sentinel([(url, 1)]).master_for("service")),
        lambda url: Guard(redis.Sentinel([("127.0.0.1", 1)]).master_for(url)),
        lambda url: Guard.from_url("prefix", url),
        lambda url: Guard.from_url("memory://", url),
        lambda url: Guard.from_url("memory://", timeout=url),
    ],
)
def test_a_url_in_the_wrong_place_is_refused_without_its_password(slip):
    password = "hunter2"
    with pytest.raises((TypeError, ValueError)) as caught:
        slip(f"redis://:{password}@127.0.0.1")
    assert password not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "slip",
    [
        Guard.from_url,
        lambda login: Guard(redis.Redis(login)),
        lambda login: Guard(redis.Redis(unix_socket_path=login)),
        lambda login: Guard(redis.Sentinel([(login, 1)]).master_for("service")),
        lambda login: Guard(redis.Sentinel([("127.0.0.1", 1)]).master_for(login)),
    ],
)
def test_a_login_without_a_scheme_is_refused_without_its_password(slip):
    password = "hunter2"
    with pytest.raises(ValueError, match="url") as caught:
        slip(f"user:{password}@127.0.0.1")
    assert password not in "".join(traceback.format_exception(caught.value))


def test_nothing_is_sent_before_the_first_call_and_no_password_is_shown(connect):
    password, port = "hunter2", free_port()
    guard = connect(f"redis://:{password}@127.0.0.1:{port}", timeout=0.2)
    run = guard.run("r")
    with pytest.raises(GuardUnavailable, match=f"127.0.0.1:{port}.* cannot be reached") as caught:
        run.begin()
    assert password not in repr(guard) + "".join(traceback.format_exception(caught.value))


def test_an_async_guard_serves_one_event_loop_after_another(server):
    guard = AsyncGuard.from_url(server.url)
    with server.client() as client:
        before = len(client.client_list())
        run = asyncio.run(guard.start("r"))
        assert [asyncio.run(run.begin()).number for _ in range(2)] == [1, 2]
        wait_until(lambda: len(client.client_list()) <= before, "each loop to close its connection")


def test_a_blocking_guard_works_inside_an_event_loop():
    async def use(guard):
        guard.start("r")
        return [snapshot.id for snapshot in guard.runs()]

    assert asyncio.run(use(Guard.from_url("memory://"))) == ["r"]


def test_importing_guard_imports_nothing_optional():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, guard, guard.integrations; print(*sys.modules)"], text=True
    )
    assert not {"agents", "celery", "click", "fakeredis", "langchain", "pydantic_ai", "rich"} & set(
        loaded.split()
    )


def test_the_command_starts_without_what_only_some_commands_need():
    loaded = subprocess.check_output([sys.executable, "-c", "import sys, guard.cli; print(*sys.modules)"])
    unwanted = {"fakeredis", "guard._conversation", "guard.providers.formats", "guard.replay", "rich"}
    assert not unwanted & set(loaded.decode().split())


def test_a_coroutine_hook_is_awaited_or_refused():
    heard = []

    async def hook(event):
        await asyncio.sleep(0)
        heard.append(event.kind)

    asyncio.run(AsyncGuard.from_url("memory://", on_event=hook).start("r"))
    assert heard == ["started"]
    with pytest.raises(TypeError, match="needs an AsyncGuard"):
        Guard.from_url("memory://", on_event=hook)
