"""An HTTP server that is idle between requests, and spends 20 ms of CPU on each."""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CPU_SECONDS_PER_REQUEST = 0.02


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        done = time.thread_time() + CPU_SECONDS_PER_REQUEST
        while time.thread_time() < done:
            pass
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"done")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        """HTTPServer's would look up its own name, and the node may have no DNS."""
        self.socket.bind(self.server_address)


if __name__ == "__main__":
    Server(("", 8080), Handler).serve_forever()
