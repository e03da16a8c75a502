"""An asyncio connection behaves the same before and after a protocol takes it over from redis-py."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager

import pytest
import redis.asyncio
from hiredis import pack_command
from redis import exceptions

from guard import AsyncGuard
from guard._redis.async_link import AsyncLink

PING = pack_command(("PING",))


def skip_handshake(connection):
    connection._parser.on_connect(connection)


@pytest.fixture(params=[False, True], ids=["first", "later"])
def stubbed(request):
    """Gives a link, and the server's end of it, which says only what the test writes."""

    @asynccontextmanager
    async def stubbed():
        accepted = asyncio.Queue()
        async with await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), "127.0.0.1") as stub:
            port = stub.sockets[0].getsockname()[1]
            connection = redis.asyncio.Connection(
                host="127.0.0.1", port=port, socket_timeout=None, redis_connect_func=skip_handshake
            )
            await connection.connect()
            link, (_, server) = AsyncLink(connection), await accepted.get()
            if request.param:
                server.write(b"+PONG\r\n")
                await link.exchange(PING, 1, 5)
            try:
                async with asyncio.timeout(10):
                    yield link, server
            finally:
                await link.close()
                server.close()

    return stubbed


async def answered(link, server, *pieces, count=1, wait=5, pause=0.002):
    call = asyncio.create_task(link.exchange(PING * count, count, wait))
    for piece in pieces:
        await asyncio.sleep(pause)
        server.write(piece)
    return await call


def test_replies_come_whole_and_in_order_with_errors_and_without_pushes(stubbed):
    async def main():
        async with stubbed() as (link, server):
            sent = b"-MOVED 7 there:1\r\n>1\r\n+news\r\n:0\r\n$-1\r\n*1\r\n$2\r\nab\r\n"
            return await answered(link, server, *(bytes([byte]) for byte in sent), count=4)

    moved, *rest = asyncio.run(main())
    assert (type(moved), moved.host, rest) == (exceptions.MovedError, "there", [0, None, [b"ab"]])


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (b"-LOADING wait\r\n", exceptions.BusyLoadingError),
        (b"-NOAUTH log in\r\n", exceptions.AuthenticationError),
        (b"HTTP/1.1 400\r\n", exceptions.InvalidResponse),
    ],
)
def test_a_reply_that_ends_the_connection_is_raised_without_waiting_for_more(stubbed, sent, error):
    async def main():
        async with stubbed() as (link, server):
            with pytest.raises(error):
                await answered(link, server, sent, count=2)

    asyncio.run(main())


@pytest.mark.parametrize("is_idle", [False, True], ids=["waiting", "idle"])
@pytest.mark.parametrize("is_reset", [False, True], ids=["closed", "reset"])
def test_a_lost_connection_is_noticed_without_a_timeout(stubbed, is_idle, is_reset):
    async def main():
        async with stubbed() as (link, server):
            if is_reset:
                linger = struct.pack("ii", 1, 0)
                server.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            asyncio.get_running_loop().call_later(0.01, server.close)
            await asyncio.sleep(0.03 if is_idle else 0)
            with pytest.raises(exceptions.ConnectionError):
                await link.exchange(PING, 1, None)

    asyncio.run(main())


@pytest.mark.parametrize("stubbed", [False], indirect=True)
def test_an_end_that_comes_with_the_first_reply_is_not_missed(stubbed):
    async def main():
        async with stubbed() as (link, server):
            server.write(b":1\r\n")
            server.write_eof()
            await asyncio.sleep(0.03)
            assert await link.exchange(PING, 1, None) == [1]
            with pytest.raises(exceptions.ConnectionError):
                await link.exchange(PING, 1, None)

    asyncio.run(main())


@pytest.mark.parametrize("secured", [False, True], ids=["open", "tls-and-password"])
@pytest.mark.parametrize("pause", [0, 0.03])
def test_a_connection_that_redis_closes_while_idle_is_replaced(deploy, secured, pause, name):
    async def main():
        async with AsyncGuard.from_url(deployment.url, timeout=60) as guard, asyncio.timeout(10):
            run = await guard.start(name)
            await run.begin()
            with deployment.client(redis) as client:
                assert client.client_kill_filter(_type="normal") >= 1
            await asyncio.sleep(pause)
            return (await run.begin()).number

    deployment = deploy("server", secured)
    assert asyncio.run(main()) == 2


@pytest.mark.parametrize("earlier_wait", [0.1, 60, None])
def test_an_exchange_times_out_whatever_the_wait_of_the_one_before(stubbed, earlier_wait):
    async def main():
        async with stubbed() as (link, server):
            server.write(b"+PONG\r\n")
            await link.exchange(PING, 1, earlier_wait)
            with pytest.raises(TimeoutError):
                await link.exchange(PING, 1, 0.15)

    asyncio.run(main())


@pytest.mark.parametrize("wait", [5, None])
def test_an_exchange_outlasts_the_deadline_of_the_one_before(stubbed, wait):
    async def main():
        async with stubbed() as (link, server):
            server.write(b":1\r\n")
            await link.exchange(PING, 1, 0.1)
            return await answered(link, server, b":2\r\n", wait=wait, pause=0.15)

    assert asyncio.run(main()) == [2]


@pytest.mark.parametrize("is_subclass", [False, True])
def test_only_redis_pys_own_classes_are_taken_over(server, is_subclass):
    """This pins the private `_reader` and `_writer` of a redis-py connection."""

    class Custom(redis.asyncio.Connection):
        pass

    async def main():
        connection = (Custom if is_subclass else redis.asyncio.Connection)(host="127.0.0.1", port=server.port)
        link, large = AsyncLink(connection), b"x" * 1_000_000
        for _ in range(2):
            assert await link.exchange(pack_command(("ECHO", large)), 1, 5) == [large]
        protocol = connection._writer.transport.get_protocol()
        await link.close()
        return protocol

    assert isinstance(asyncio.run(main()), asyncio.StreamReaderProtocol) == is_subclass
