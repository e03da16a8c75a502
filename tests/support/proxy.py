"""A loopback proxy in front of a test's Redis, which can lose the replies to scripts."""

import socket
import socketserver
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    """`loses()` is asked once for each script that Redis has run. Its reply is then lost with the
    connection or, if `silently`, with the connection left open. `rewrite` changes what Redis is sent."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port, loses=lambda: False, silently=False, rewrite=bytes):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.loses, self.silently = ("127.0.0.1", port), loses, silently
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        self.rewrite, self.sent, self.lost = rewrite, [], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.awaits_script = False
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._forward_commands, args=(upstream,), daemon=True).start()
            self._forward_replies(upstream)

    def _forward_commands(self, upstream):
        with suppress(OSError):
            while data := self.request.recv(1 << 16):
                self.awaits_script |= b"\r\nEVAL" in data
                self.server.sent.append(data)
                upstream.sendall(self.server.rewrite(data))
        with suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)

    def _forward_replies(self, upstream):
        proxy = self.server
        while data := upstream.recv(1 << 16):
            ran_script, self.awaits_script = self.awaits_script and not data.startswith(b"-"), False
            if ran_script and proxy.loses():
                proxy.lost += 1
                if not proxy.silently:
                    return
            else:
                self.request.sendall(data)
