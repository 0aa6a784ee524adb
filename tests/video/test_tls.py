import ssl
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from jaxdist import JaxdistError
from jaxdist.config.jobs import JobConfig
from jaxdist.video.live import open_live_source
from tests.jobs.camera import split_transport_stream
from tests.jobs.media_server import assert_continuous, encode_h264, make_indexed_frames


class Handler(SimpleHTTPRequestHandler):
    """Serves files and ranges of them. A path with a query redirects to that query."""

    def do_GET(self):
        self.server.paths.append(self.path)
        path, _, location = self.path.partition("?")
        if location:
            self.send_response(302)
            self.send_header("Location", location)
            return self.end_headers()
        first, _, last = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
        if not last:
            return super().do_GET()
        self.send_response(206)
        self.end_headers()
        content = Path(self.translate_path(path)).read_bytes()
        return self.wfile.write(content[int(first) : int(last) + 1])

    def log_message(self, *_):
        pass


@pytest.fixture
def start_server(tmp_path):
    """Starts a server of a 50-frame recording, as a file and as playlists."""
    content = encode_h264(tmp_path / "a.ts", make_indexed_frames(50)).read_bytes()
    encode_h264(tmp_path / "a.mkv", make_indexed_frames(50))
    first, second = split_transport_stream(content, 25)
    (tmp_path / "0.ts").write_bytes(first)
    (tmp_path / "1.ts").write_bytes(second)
    write_playlist(tmp_path / "a.m3u8", "0.ts", "1.ts")
    ranges = f"{len(first)}@0", f"{len(second)}@{len(first)}"
    write_playlist(tmp_path / "ranges.m3u8", *(f"#EXT-X-BYTERANGE:{x}\na.ts" for x in ranges))

    def start(certificate=None):
        handler = partial(Handler, directory=tmp_path)
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.paths, server.handle_error = [], lambda *_: None
        server.url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def authority(tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


def write_playlist(path, *segments):
    lines = "".join(f"#EXTINF:1,\n{segment}\n" for segment in segments)
    path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{lines}#EXT-X-ENDLIST\n")


def read_frames(url, ca_file=None):
    with open_live_source(url, JobConfig(ca_file=ca_file)) as source:
        return list(source.read_frames())


@pytest.mark.parametrize("name", ["a.mkv", "a.m3u8", "ranges.m3u8"])
@pytest.mark.parametrize("redirect", [None, "http", "https"])
def test_a_trusted_server_is_read(tmp_path, start_server, authority, name, redirect):
    certificate = authority.issue_cert("127.0.0.1")
    url = f"{start_server(certificate).url}/{name}"
    if redirect:
        url = f"{start_server(certificate if redirect == 'https' else None).url}/other/live?{url}"
    assert_continuous(read_frames(url, tmp_path / "ca.pem"), min_count=50)


@pytest.mark.parametrize("name", ["a.mkv", "a.m3u8"])
def test_the_system_bundle_is_the_default(tmp_path, start_server, authority, monkeypatch, name):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert read_frames(f"{start_server(authority.issue_cert('127.0.0.1')).url}/{name}")


@pytest.mark.parametrize("name", ["a.mkv", "a.m3u8"])
def test_a_servers_own_certificate_can_be_trusted(tmp_path, start_server, authority, name):
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "own.pem")
    assert read_frames(f"{start_server(certificate).url}/{name}", tmp_path / "own.pem")


@pytest.mark.parametrize("route", ["file", "playlist", "redirect", "segment"])
@pytest.mark.parametrize("message", ["not trusted.*--ca-file", "for another host"])
def test_an_unverified_server_gets_no_request(tmp_path, start_server, authority, route, message):
    trusted = start_server(authority.issue_cert("127.0.0.1"))
    issuer, host = (authority, "localhost") if "host" in message else (trustme.CA(), "127.0.0.1")
    server = start_server(issuer.issue_cert(host))
    write_playlist(tmp_path / "remote.m3u8", f"{server.url}/0.ts")
    url = {
        "file": f"{server.url}/a.mkv",
        "playlist": f"{server.url}/a.m3u8",
        "redirect": f"{trusted.url}/live?{server.url}/a.mkv",
        "segment": f"{trusted.url}/remote.m3u8",
    }[route]
    with pytest.raises(JaxdistError, match=message):
        read_frames(url, tmp_path / "ca.pem")
    assert not server.paths


@pytest.mark.parametrize("is_https", [False, True])
def test_a_playlist_cannot_read_local_files(tmp_path, start_server, authority, is_https):
    write_playlist(tmp_path / "local.m3u8", (tmp_path / "0.ts").as_uri())
    server = start_server(authority.issue_cert("127.0.0.1") if is_https else None)
    with pytest.raises(JaxdistError, match="cannot be opened"):
        read_frames(f"{server.url}/local.m3u8", tmp_path / "ca.pem")


@pytest.mark.parametrize("name", ["absent.pem", "a.m3u8"])
def test_a_bad_ca_file_is_refused(tmp_path, start_server, name):
    with pytest.raises(JaxdistError, match=f"{name}: cannot be read as a PEM certificate"):
        read_frames(start_server().url, tmp_path / name)
