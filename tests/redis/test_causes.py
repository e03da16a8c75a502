"""An error names its true cause, whatever the user's own text in it says."""

import shutil
import socket
import socketserver
import threading
import traceback

import pytest

from guard import Guard, GuardError, GuardUnavailable, admin
from guard._completion import complete
from tests.support.deployments import Member
from tests.support.processes import Tethered
from tests.support.proxy import Proxy
from tests.support.servers import free_port, wait_until

MISLEADING = ["uploading", "READONLY", "NOPERM", "WRONGTYPE", "OOM", "certificate verify failed", "unblocked"]
CLOSED = "closed it without an answer.* TLS.* twemproxy"


@pytest.mark.parametrize("word", MISLEADING)
def test_a_missing_socket_cannot_be_reached(tmp_path_factory, connect, word):
    path = tmp_path_factory.mktemp("unix") / f"{word}.sock"
    with pytest.raises(GuardUnavailable, match=r"sock\) cannot be reached"):
        connect(f"unix://{path}", timeout=0.1).start("r")


def test_a_refusal_that_quotes_a_key_is_a_refusal(server, connect):
    with Proxy(server.port, rewrite=lambda data: data.replace(b"EVALSHA", b"UNKNOWN")) as proxy:
        for word in MISLEADING:
            with pytest.raises(GuardError, match="refused the call: unknown command") as caught:
                connect(proxy.url, prefix=word).start(word)
            assert not admin.lacks_permission(caught.value)


@pytest.mark.parametrize(
    ("raised", "is_permission"),
    [("NOPERM this user has no permissions to run HDEL", True), ("no run is named NOPERM or OOM", False)],
)
def test_a_scripts_own_error_is_read_by_its_opening(server, raised, is_permission):
    script = ("EVAL", "error(ARGV[1], 0)", 0, raised)
    with Guard.from_url(server.url) as guard, pytest.raises(GuardError, match="refused the call") as caught:
        complete(guard._dispatcher.transport.retrying(lambda call: call.send(b"", script)))
    assert ("lacks a permission" in str(caught.value)) == is_permission
    assert admin.lacks_permission(caught.value) == is_permission


def test_a_server_without_auth_does_not_get_the_password_printed(tmp_path, connect):
    password = "hunter2"
    with Member(tmp_path, "--rename-command", "AUTH", "") as server, pytest.raises(GuardError) as caught:
        connect(server.url.replace("//", f"//:{password}@")).start("r")
    assert "unknown command" in str(caught.value)
    assert password not in "".join(traceback.format_exception(caught.value))


@pytest.mark.skipif(not shutil.which("nutcracker"), reason="twemproxy (nutcracker) is not installed")
def test_twemproxy_is_named(tmp_path, server, connect):
    port, settings, log = free_port(), tmp_path / "proxy.yml", tmp_path / "proxy.log"
    settings.write_text(
        f"pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n   - 127.0.0.1:{server.port}:1\n"
    )
    command = ["nutcracker", "-c", settings, "-o", log, "-a", "127.0.0.1", "-s", str(free_port())]
    proxy = Tethered(command)
    try:
        wait_until(lambda: listens(port), "twemproxy to start")
        with pytest.raises(GuardUnavailable, match=CLOSED):
            connect(f"redis://127.0.0.1:{port}", timeout=0.3).start("r")
    finally:
        proxy.kill()
        proxy.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_server_that_expects_tls_is_named(deploy, connect):
    with pytest.raises(GuardUnavailable, match=CLOSED):
        connect(deploy("server", secured=True).primary.url, timeout=0.3).start("r")


def test_a_server_of_another_protocol_is_named(connect):
    class Web(socketserver.BaseRequestHandler):
        def handle(self):
            while self.request.recv(1 << 16):
                self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Web) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(GuardUnavailable, match="does not speak Redis's protocol"):
            connect(f"redis://127.0.0.1:{web.server_address[1]}", timeout=0.3).start("r")
        web.shutdown()


def test_only_a_cluster_refuses_keys_of_different_slots(deploy, kind):
    with Guard.from_url(deploy(kind).url) as guard:
        transport = guard._dispatcher.transport
        call = transport.retrying(lambda call: call.send(b"a", ("EVAL", "return 1", 2, "a", "b")))
        assert transport.topology.has_slots == (kind == "cluster")
        if kind == "cluster":
            with pytest.raises(GuardError, match="as its keys span hash slots"):
                complete(call)
        else:
            assert complete(call) == 1


def test_a_store_in_memory_has_no_slots():
    with Guard.from_url("memory://") as guard:
        assert not guard._dispatcher.transport.topology.has_slots
