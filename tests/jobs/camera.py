"""An MJPEG camera on loopback."""

import base64
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from itertools import pairwise

import av

from jaxdist.io.images import encode_image

PASSWORD = "hunter2"


def split_transport_stream(content, frame_count):
    with av.open(BytesIO(content)) as container:
        offsets = [packet.pos for packet in container.demux() if packet.size][::frame_count]
    return [content[start:end] for start, end in pairwise([0, *offsets[1:], len(content)])]


@contextmanager
def serve_camera(frames):
    """Loop `frames` at 25 fps. Yields the server, whose attributes control it.

    `connections` holds the frame count of each connection that it will accept. It sends nothing
    while `is_stalled`, and serves the bytes of `recording` instead if there are any, or
    else the items of `bursts`, 3 seconds apart.
    """
    jpegs, start_time = [encode_image(frame) for frame in frames], time.time()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            credentials = base64.b64encode(f"admin:{server.password}".encode()).decode()
            if self.headers["Authorization"] != f"Basic {credentials}" or not server.connections:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                return self.end_headers()
            self.send_response(200)
            with suppress(OSError):
                if server.recording:
                    return self.send_recording()
                return self.send_bursts() if server.bursts else self.send_frames()

        def send_bursts(self):
            self.end_headers()
            start_time = time.monotonic()
            for index, burst in enumerate(server.bursts):
                time.sleep(max(start_time + 3 * index - time.monotonic(), 0))
                self.wfile.write(burst)

        def send_recording(self):
            self.send_header("Content-Length", len(server.recording))
            self.end_headers()
            self.wfile.write(server.recording)

        def send_frames(self):
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=edge")
            self.end_headers()
            for _ in range(server.connections.pop(0)):
                jpeg = jpegs[int(25 * (time.time() - start_time)) % len(jpegs)]
                header = b"--edge\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                if not server.is_stalled:
                    self.wfile.write(header % len(jpeg) + jpeg + b"\r\n")
                time.sleep(0.04)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.connections, server.recording, server.is_stalled = [10_000] * 9, None, False
        server.password, server.bursts = PASSWORD, []
        server.url = f"http://admin:{PASSWORD}@127.0.0.1:{server.server_port}/live?key={PASSWORD}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
