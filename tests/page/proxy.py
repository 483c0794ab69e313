"""A reverse proxy on loopback that serves a daemon under a path, and can fail as networks do."""

import re
import select
import socket
import socketserver
import threading
from contextlib import suppress

PREFIX = "/tools/earmark"
_REQUEST = re.compile(rb"(GET|POST|PATCH|DELETE) (/\S*) HTTP/1.1\r\n")


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, daemon, header=b""):
        """`header` is a line that it adds to each request."""
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}{PREFIX}"
        self.target = ("127.0.0.1", daemon.port)
        self.header = header
        self.strays = []
        """Paths outside the prefix that were asked for."""
        self.is_down = False
        self.relays = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.is_down = True
        self.shutdown()
        self.server_close()

    def silence_websockets(self):
        """Those that are open stay open, and carry nothing more."""
        for relay in self.relays:
            relay.is_silent = relay.is_websocket


class _Relay(socketserver.BaseRequestHandler):
    is_websocket = is_silent = False

    def handle(self):
        self.server.relays.append(self)
        with suppress(OSError), socket.create_connection(self.server.target) as daemon:
            while not self.server.is_down:
                for source in select.select([self.request, daemon], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if self.is_silent:
                        continue
                    if source is daemon:
                        self.request.sendall(data)
                    else:
                        daemon.sendall(self._without_prefix(data))

    def _without_prefix(self, data):
        if not (request := _REQUEST.match(data)):
            return data
        self.is_websocket = b"Upgrade: websocket" in data
        if not request[2].startswith(PREFIX.encode()):
            self.server.strays.append(request[2])
        return data.replace(PREFIX.encode(), b"", 1).replace(b"\r\n", b"\r\n" + self.server.header, 1)
