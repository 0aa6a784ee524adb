from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxdist import JaxdistError
from jaxdist.video.addresses import encode_credentials, redact_address


@settings(max_examples=300)
@given(
    st.text("xy7@#/?:&+ ![]$\\é", min_size=1, max_size=12),
    st.sampled_from(["192.0.2.7", "192.0.2.7:554", "[2001:db8::1]", "camera.example"]),
    st.sampled_from(["/", "/live?channel=1", "/cgi?user=a@b.example"]),
    st.booleans(),
)
def test_a_password_is_encoded_and_never_shown(password, host, path, is_encoded):
    url = f"rtsp://admin:{quote(password, safe='') if is_encoded else password}@{host}{path}"
    assert redact_address(url) in (f"rtsp://{host}", "rtsp://...")
    try:
        encoded = encode_credentials(url)
    except JaxdistError as error:
        assert not is_encoded and str(error).startswith("rtsp://...: the host is missing or ambig")
    else:
        assert encoded.endswith(f"@{host}{path}")
        assert unquote(urlsplit(encoded).password) == password


def test_a_base64_password_is_not_taken_for_a_path():
    assert encode_credentials("rtsp://me:a/b==@camera/1") == "rtsp://me:a%2Fb==@camera/1"


@pytest.mark.parametrize(
    "url",
    [
        "http://camera:80/cgi?user=a@b.example",
        "http://camera/a@b.example/c",
        "http://admin:pw@192.0.2.7/image@2x.mjpg",
        "rtsp://192.0.2.7:554/user=admin_password=a@b",
        "rtsp://me%40b.example:pw@camera",
    ],
)
def test_a_standard_url_is_unchanged(url):
    assert encode_credentials(url) == url


@pytest.mark.parametrize(
    "url", ["rtsp://admin:x@y.z/w@192.0.2.7/", "rtsp://admin:x@y/w@camera", "rtsp://admin:xyz"]
)
def test_an_ambiguous_host_is_refused(url):
    with pytest.raises(JaxdistError, match=r"^rtsp://\.\.\.: .*%40"):
        encode_credentials(url)
