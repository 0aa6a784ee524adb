"""Certificate verification, where FFmpeg's own is not enough."""

import re
import socket
import ssl
from collections.abc import Mapping
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urljoin, urlsplit

import certifi

from jaxdist.errors import translate_errors

NETWORK_ERRORS = (OSError, HTTPException, ValueError)
_RTSPS_PORT = 322
_HOST_MISMATCH_CODES = (62, 64)
"""OpenSSL's, for a name and for an IP address."""
_MAX_RESOURCE_BYTES = 2**28
_PLAYLIST_SIGNATURE = b"#EXTM3U"
_PLAYLIST_URI = r'(?m)^[^#\s][^\r\n]*|(?<=URI=")[^"]+'


def select_ca_path(ca_file: str | Path | None) -> str:
    """`ca_file`, or else the system's bundle, which PyAV's FFmpeg finds only on Red Hat."""
    if ca_file is None:
        return ssl.get_default_verify_paths().cafile or certifi.where()
    with translate_errors(Path(ca_file), "cannot be read as a PEM certificate", OSError):
        _create_context(str(ca_file))
    return str(ca_file)


def verify_server(url: str, ca_path: str, timeout: float) -> None:
    """Raise the reason for which the certificate of an rtsps server is rejected, if it is."""
    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port or _RTSPS_PORT), timeout) as plain:
        _create_context(ca_path).wrap_socket(plain, server_hostname=parts.hostname).close()


def describe_error(error: object) -> str:
    """The cause of a failed connection, without the URL."""
    if isinstance(error, HTTPError):
        return f"Server returned {error.code}"
    if isinstance(error, URLError):
        return error.reason if isinstance(error.reason, str) else describe_error(error.reason)
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _HOST_MISMATCH_CODES:
            return "its certificate is for another host; use a name that the certificate lists"
        return (
            f"its certificate is not trusted: {error.verify_message}; "
            "to trust a camera's own certificate, pass it as --ca-file"
        )
    return getattr(error, "strerror", None) or type(error).__name__


class HlsClient:
    """Downloads for FFmpeg's HLS demuxer, which passes `ca_file` to its first request only."""

    def __init__(self, url: str, ca_path: str, timeout: float) -> None:
        parts, self._timeout = urlsplit(url), timeout
        host = parts.netloc.rpartition("@")[2]
        self.url = parts._replace(netloc=host).geturl()
        self.last_error: Exception | None = None
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            passwords.add_password(
                None, host, unquote(parts.username), unquote(parts.password or "")
            )
        self._opener = request.OpenerDirector()  # Unlike the default, it opens no local file.
        for handler in (
            request.ProxyHandler(),
            request.UnknownHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=_create_context(ca_path)),
            request.HTTPRedirectHandler(),
            request.HTTPCookieProcessor(),
            request.HTTPDigestAuthHandler(passwords),
            request.HTTPBasicAuthHandler(passwords),
            request.HTTPDefaultErrorHandler(),
            request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def open_resource(self, url: str, flags: int, options: Mapping[str, str]) -> BytesIO:
        """PyAV's `io_open`. A failed download is empty, so that the demuxer skips that segment."""
        try:
            return BytesIO(self._download(url, options))
        except NETWORK_ERRORS as error:
            self.last_error = error
            return BytesIO()

    def _download(self, url: str, options: Mapping[str, str]) -> bytes:
        if url.startswith("crypto"):
            raise URLError("HLS with encrypted segments is not supported over https")
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        with self._opener.open(request.Request(url, None, headers), None, self._timeout) as reply:
            content = reply.read(len(_PLAYLIST_SIGNATURE))
            if url == self.url and content != _PLAYLIST_SIGNATURE:
                raise URLError("it is neither a video nor a playlist")
            content += reply.read(_MAX_RESOURCE_BYTES)
        if not content.startswith(_PLAYLIST_SIGNATURE):
            return content
        # The demuxer does not see redirects, so it cannot resolve relative URIs.
        return re.sub(_PLAYLIST_URI, lambda x: urljoin(reply.url, x[0]), content.decode()).encode()


def _create_context(ca_path: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Trust a leaf, as FFmpeg does.
    context.load_verify_locations(ca_path)
    return context
