"""An RTSP and HLS server on loopback: MediaMTX, with a PyAV publisher."""

import base64
import hashlib
import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
import numpy as np

from jaxdist.video.frames import DecodedFrame

FPS, INDEX_PERIOD = 25, 250
RESERVED_PASSWORD = "hun@ter#2/x?y z%!+&"
_START_TIMEOUT_SECONDS = 60


def wait_until(condition, timeout=_START_TIMEOUT_SECONDS):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def make_indexed_frames(frame_count):
    """Each frame shows its own index, modulo `INDEX_PERIOD`, as eight black or white bars."""
    indices = (np.arange(frame_count) % INDEX_PERIOD).astype(np.uint8)
    rows = 255 * np.unpackbits(indices[:, None], axis=1).repeat(16, axis=1)
    return np.tile(rows[:, None, :, None], (1, 96, 1, 3))


def assert_continuous(frames, min_count):
    """No indexed frame is missing, and their times are a period apart."""
    assert len(frames) >= min_count and all(isinstance(x, DecodedFrame) for x in frames)
    indices = [int(np.packbits(x.render_frame()[48, 8::16, 0] > 127)[0]) for x in frames]
    assert set(np.diff(indices) % INDEX_PERIOD) == set(np.diff([x.number for x in frames])) == {1}
    np.testing.assert_allclose(np.diff([x.time for x in frames]), 1 / FPS, atol=1e-3)


def encode_h264(path, frames):
    """With a keyframe each second, and no B-frames."""
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(FPS), "sc_threshold": "0"}
        stream = container.add_stream("libx264", FPS, options)
        for index, frame in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def _find_free_ports():
    """Three TCP ports, and an even UDP port whose successor is free too."""
    while True:
        with ExitStack() as stack, suppress(OSError):
            tcp = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
            ports = [listener.getsockname()[1] for listener in tcp]
            rtp_port = ports.pop() & ~1
            for port in rtp_port, rtp_port + 1:
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            return *ports, rtp_port


class MediaServer:
    """Loops `video_path` in real time. A restart keeps the ports.

    With `certificate_path`, a PEM file that holds the key too, it serves rtsps and HLS over https.
    """

    def __init__(self, directory, video_path, transport="tcp", certificate_path=None, **settings):
        self._video_path, self._transport, self._timer = video_path, transport, None
        self._config_path, self._log_path = directory / "mediamtx.yml", directory / "mediamtx.log"
        self._rtsp_port, self._rtsps_port, self._hls_port, rtp_port = _find_free_ports()
        digest = base64.b64encode(hashlib.sha256(RESERVED_PASSWORD.encode()).digest()).decode()
        config = dict.fromkeys(
            ("api", "metrics", "pprof", "playback", "rtmp", "webrtc", "srt"), False
        ) | {
            "rtspTransports": [transport],
            "rtspAddress": f"127.0.0.1:{self._rtsp_port}",
            "rtspsAddress": f"127.0.0.1:{self._rtsps_port}",
            "rtpAddress": f"127.0.0.1:{rtp_port}",
            "rtcpAddress": f"127.0.0.1:{rtp_port + 1}",
            "hlsAddress": f"127.0.0.1:{self._hls_port}",
            "hlsAlwaysRemux": True,
            "readTimeout": "60s",
            "authInternalUsers": [
                {"user": "publisher", "pass": "publisher", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": f"sha256:{digest}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"door": {}},
        }
        if certificate_path:
            assert transport == "tcp"  # Otherwise it would listen for SRTP on every interface.
            keys = "rtspServerKey", "rtspServerCert", "hlsServerKey", "hlsServerCert"
            config |= dict.fromkeys(keys, str(certificate_path))
            config |= {"rtspEncryption": "optional", "hlsEncryption": True}
        self._config_path.write_text(json.dumps(config | settings))

    def get_url(self, scheme, password=RESERVED_PASSWORD, host="127.0.0.1"):
        port = {"rtsp": self._rtsp_port, "rtsps": self._rtsps_port}.get(scheme, self._hls_port)
        suffix = "/index.m3u8" * scheme.startswith("http")
        return f"{scheme}://admin:{password}@{host}:{port}/door{suffix}"

    def start(self):
        self._stopped = threading.Event()
        self._publisher = threading.Thread(target=self._publish, daemon=True)
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(["mediamtx", self._config_path], stdout=log)
        self._publisher.start()
        wait_until(lambda: "is publishing" in self._log_path.read_text())

    def restart_later(self, downtime_seconds):
        self.stop()
        self._timer = threading.Timer(downtime_seconds, self.start)
        self._timer.start()

    def stop(self):
        if self._timer:
            self._timer.join()
        self._process.kill()
        self._process.wait()
        self._stopped.set()
        self._publisher.join()

    def _publish(self):
        url = f"rtsp://publisher:publisher@127.0.0.1:{self._rtsp_port}/door"
        options = {"rtsp_transport": self._transport}
        while not self._stopped.wait(0.05):
            with (
                suppress(av.FFmpegError, OSError),
                av.open(self._video_path) as video,
                av.open(url, "w", format="rtsp", container_options=options) as output,
            ):
                stream = output.add_stream_from_template(video.streams.video[0])
                packets = [(bytes(x), x.is_keyframe) for x in video.demux() if x.size]
                output.start_encoding()
                start_time = time.monotonic()
                for index, (data, is_keyframe) in enumerate(itertools.cycle(packets)):
                    if self._stopped.wait(start_time + index / FPS - time.monotonic()):
                        return
                    packet = av.Packet(data)
                    packet.stream, packet.time_base = stream, Fraction(1, FPS)
                    packet.pts = packet.dts = index
                    packet.is_keyframe = is_keyframe
                    output.mux(packet)


@contextmanager
def run_media_server(*arguments, **options):
    server = MediaServer(*arguments, **options)
    try:
        server.start()
        yield server
    finally:
        server.stop()
