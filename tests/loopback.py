"""Ports, servers and faulty connections on 127.0.0.1."""

import socket
import socketserver
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

_START_SECONDS = 300


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


def await_start(started, ask):
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            return ask()
        except Exception:
            alive = started.process.poll() is None and time.monotonic() < deadline
            assert alive, started.log.read_text()
            time.sleep(0.3)


@contextmanager
def serving(handler):
    """Yields the URL."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def relay(port, meddle):
    """Pass connections on to a port of ours.

    `meddle` sees the bytes of each request, and returns the bytes to send and whether the
    response is to be lost. If it returns no bytes, the connection is cut.
    """

    class Relay(socketserver.BaseRequestHandler):
        loses = False

        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                threading.Thread(target=self.respond, args=[server], daemon=True).start()
                while data := self.request.recv(2**16):
                    data, loses = meddle(data)
                    if not data:
                        break
                    self.loses |= loses
                    server.sendall(data)
                server.shutdown(socket.SHUT_RDWR)

        def respond(self, server):
            with suppress(OSError):
                while data := server.recv(2**16):
                    if self.loses and not data.startswith(b"HTTP/1.1 100"):
                        break
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    return serving(Relay)
