"""RTSP and HLS from a real server."""

import math
import shutil
import time
from urllib.parse import quote

import pytest
import trustme

import jaxdist
from jaxdist import JaxdistError
from jaxdist.config.jobs import JobConfig
from jaxdist.video.frames import Gap, merge_gaps
from jaxdist.video.live import open_live_source
from tests.helpers import read_tree
from tests.jobs.media_server import (
    INDEX_PERIOD,
    RESERVED_PASSWORD,
    assert_continuous,
    encode_h264,
    make_indexed_frames,
    run_media_server,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx; see .ci/run"),
]


@pytest.fixture(scope="module")
def indexed_video(tmp_path_factory):
    return encode_h264(tmp_path_factory.mktemp("video") / "a.ts", make_indexed_frames(INDEX_PERIOD))


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("rtsp", {"transport": "tcp"}),
        ("rtsp", {"transport": "udp"}),
        ("http", {"hlsVariant": "mpegts", "hlsSegmentDuration": "3s"}),
        ("http", {"hlsVariant": "lowLatency"}),
        ("rtsps", {}),
        ("https", {"hlsVariant": "fmp4"}),
    ],
    ids=str,
)
def test_only_a_restart_of_the_server_loses_frames(tmp_path, indexed_video, scheme, options):
    authority, ca_path = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_path)
    if scheme.endswith("s"):
        options = options | {"certificate_path": tmp_path / "server.pem"}
        certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        certificate.write_to_path(options["certificate_path"])
    runs, gaps, config = [[], []], [], JobConfig(end=180, ca_file=ca_path)
    with (
        run_media_server(tmp_path, indexed_video, **options) as server,
        open_live_source(server.get_url(scheme), config) as source,
    ):
        start_time = time.monotonic()
        for item in source.read_frames():
            (gaps if isinstance(item, Gap) else runs[bool(gaps)]).append(item)
            if len(runs[0]) == 100 and not isinstance(item, Gap) and not gaps:
                server.restart_later(2)
            if len(runs[1]) == 100:
                break
        delay = time.monotonic() - start_time - item.time
    for frames in runs:
        assert_continuous(frames, min_count=100)
    [gap] = merge_gaps(gaps)
    assert (gap.start, gap.end) == (runs[0][-1].time, runs[1][0].time) and gap.start < 15
    assert gap.cause == "connection lost" or "http" in scheme  # HLS may miss a short outage.
    assert gap.end - gap.start > 2 and -4 < delay < 12


def test_end_is_honoured_while_the_server_is_down(tmp_path, indexed_video):
    with (
        run_media_server(tmp_path, indexed_video) as server,
        open_live_source(server.get_url("rtsp"), JobConfig(end=3, reconnect=math.inf)) as source,
    ):
        server.stop()
        [gap] = merge_gaps(x for x in source.read_frames() if isinstance(x, Gap))
    assert gap.start < 1 and gap.end == 3


def test_rtsps_verifies_the_certificate_and_the_password(tmp_path, indexed_video):
    certificate, path = trustme.CA().issue_cert("localhost"), tmp_path / "server.pem"
    certificate.private_key_and_cert_chain_pem.write_to_path(path)
    certificate.cert_chain_pems[0].write_to_path(own_path := tmp_path / "own.pem")
    with run_media_server(tmp_path, indexed_video, certificate_path=path) as server:
        for password, host, ca_file, message in [
            (RESERVED_PASSWORD, "localhost", None, "not trusted.*--ca-file"),
            (RESERVED_PASSWORD, "127.0.0.1", own_path, "for another host"),
            ("hunter3", "localhost", own_path, "401"),
        ]:
            url, config = server.get_url("rtsps", password, host), JobConfig(ca_file=ca_file)
            with pytest.raises(JaxdistError, match=message) as error, open_live_source(url, config):
                pass
            assert "hun" not in str(error.value)
        url = server.get_url("rtsps", quote(RESERVED_PASSWORD, safe=""), "localhost")
        with open_live_source(url, JobConfig(ca_file=own_path)) as source:
            assert source.info.shape == (96, 128)


def test_digest_authentication_takes_reserved_characters(tmp_path, indexed_video):
    password = "hun@ter#2+&"
    users = [
        {"user": "publisher", "pass": "publisher", "permissions": [{"action": "publish"}]},
        {"user": "admin", "pass": password, "permissions": [{"action": "read"}]},
    ]
    settings = {"rtspAuthMethods": ["digest"], "authInternalUsers": users}
    with (
        run_media_server(tmp_path, indexed_video, **settings) as server,
        open_live_source(server.get_url("rtsp", password), JobConfig()) as source,
    ):
        assert source.info.shape == (96, 128)


def test_a_job_finds_events_and_stores_no_password(tmp_path, crossings):
    with run_media_server(tmp_path, encode_h264(tmp_path / "a.ts", crossings[0][:100])) as server:
        options = {"save": ["clips", "report"], "gap": 0.3, "model": "fast", "end": 9}
        [job] = jaxdist.segment(server.get_url("rtsp"), tmp_path / "out", **options).jobs.values()
    assert job.events[1].end - job.events[1].start == pytest.approx(2, abs=0.3)
    assert not any(b"ter#2" in x or b"%40ter" in x for x in read_tree(tmp_path).values())
