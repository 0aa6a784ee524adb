"""Open a camera or a network stream with FFmpeg."""

import errno
import sys
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from jaxdist.errors import JaxdistError
from jaxdist.video.addresses import encode_credentials, redact_address
from jaxdist.video.decoding import DECODER_OPTIONS
from jaxdist.video.tls import NETWORK_ERRORS, HlsClient, describe_error, verify_server

_SCHEMES = ("http", "https", "rtsp", "rtsps")
# Without `file`, a server's playlist cannot read local files.
_PROTOCOLS = "http,https,tcp,tls,rtsp,rtsps,rtp,udp,crypto"
_CAMERA_FORMATS = {"darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
_READ_TIMEOUT_SECONDS = 10
_SEGMENT_TIMEOUT_SECONDS = 30
"""An HLS demuxer waits this long for the next segment to appear."""
_COMMON_OPTIONS = DECODER_OPTIONS | {
    "protocol_whitelist": _PROTOCOLS,
    "analyzeduration": "1000000",
    "tls_verify": "1",
    "live_start_index": "-1",
    "m3u8_hold_counters": "10",  # A restarted server's playlist has no new segment numbers.
    # With reused or parallel connections, the HLS demuxer can abort when the server stops.
    "http_persistent": "0",
    "http_multiple": "0",
}
_RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "buffer_size": str(2**22),  # A keyframe overflows the default UDP buffer.
}
_HTTP_OPTIONS = {"rw_timeout": str(_READ_TIMEOUT_SECONDS * 10**6)}


def is_device(address: str) -> bool:
    return address.startswith(("camera:", "/dev/"))


def open_stream(address: str, ca_path: str) -> InputContainer:
    """`ca_path` is a PEM file of the certificates to trust."""
    name, (scheme, _, location) = redact_address(address), address.partition(":")
    try:
        if is_device(address):
            format_name, pattern = _CAMERA_FORMATS.get(sys.platform, ("v4l2", "/dev/video{}"))
            device = pattern.format(location) if location else address
            return av.open(device, format=format_name, options={"framerate": "30"})
        if scheme.lower() not in _SCHEMES or not location.startswith("//"):
            prefixes = ", ".join(f"{name}://" for name in _SCHEMES)
            raise JaxdistError(f"{name}: neither a file nor a URL with one of {prefixes}")
        return _open_url(encode_credentials(address), ca_path)
    except JaxdistError:
        raise
    except (av.FFmpegError, *NETWORK_ERRORS) as error:
        cause = describe_error(error)
    # Raised outside the handler, so that FFmpeg's error, which holds the URL, is not chained.
    raise JaxdistError(f"{name}: cannot be opened ({cause})")


def _open_url(url: str, ca_path: str) -> InputContainer:
    is_rtsp = url.startswith("rtsp")
    if url.startswith("https:") and urlsplit(url).path.lower().endswith(".m3u8"):
        return _open_playlist(url, ca_path)
    # As `container_options`, those that do not apply to the server's format would cause a warning.
    options = _COMMON_OPTIONS | (_RTSP_OPTIONS if is_rtsp else _HTTP_OPTIONS)
    try:
        return av.open(
            url,
            options=options | {"ca_file": ca_path},
            timeout=_READ_TIMEOUT_SECONDS if is_rtsp else _SEGMENT_TIMEOUT_SECONDS,
        )
    except av.FFmpegError as error:
        # FFmpeg reports a rejected certificate as one of these errors, without the reason.
        if url.startswith("rtsps:") and error.errno == errno.EIO:
            verify_server(url, ca_path, _READ_TIMEOUT_SECONDS)
        if is_rtsp or not (error.errno == errno.EIO or isinstance(error, av.InvalidDataError)):
            raise
    return _open_playlist(url, ca_path)


def _open_playlist(url: str, ca_path: str) -> InputContainer:
    client = HlsClient(url, ca_path, _READ_TIMEOUT_SECONDS)
    try:
        return av.open(
            client.url,
            format="hls",
            options=_COMMON_OPTIONS,
            timeout=_SEGMENT_TIMEOUT_SECONDS,
            io_open=client.open_resource,
        )
    except av.FFmpegError as error:
        raise client.last_error or error from None
