"""Addresses of live inputs, which may hold passwords."""

import os
import re
from urllib.parse import quote, unquote_to_bytes

from jaxdist.errors import JaxdistError

_LIVE_PREFIX = r"[a-zA-Z][a-zA-Z0-9+]+:/|camera:|/dev/video\d+$"
_CREDENTIALS = r"(?is)(?<!^[a-z]):.*@|[?&].*=|(pass|pwd|token)\w*=|^\W*(rtsp|http)s?\W*//"
"""What marks a URL whose scheme is missing or mistyped."""
_HOST = r"((?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?)"
_USER_INFO = rf"(?s)[^/?#]*|[^:/?#]*:(?!(\d+|.*@{_HOST})(?=[/?]).*[/?&]\w+=).*"
"""A password may hold any character, but `key=` after a possible host is in a path or a query."""
_QUALIFIED_HOST = r"(localhost|\d+(\.\d+){3}|\[.*\])([:/?]|$)|[\w.-]+(\.[\w-]+/|:\d+(/|$))"


def is_live_address(name: object) -> bool:
    """Whether an input is a camera or a URL, even a mistyped one.

    >>> list(map(is_live_address, ["rtsp://host/1", "camera:0", "me:pw@host/1", "camera.mp4"]))
    [True, True, True, False]
    """
    text = str(name)
    is_mistyped = re.search(_CREDENTIALS, text) and not os.path.lexists(text)
    return bool(re.match(_LIVE_PREFIX, text) or is_mistyped)


def redact_address(address: str) -> str:
    """A URL's scheme and host only. Cameras also take passwords in the path and the query.

    >>> redact_address("rtsp://admin:p@ss@10.0.0.2:554/live?key=secret")
    'rtsp://10.0.0.2:554'
    >>> redact_address("http://admin:pa/ss@host/"), redact_address("admin:secret@host/1")
    ('http://host', '...host')
    >>> redact_address("http://admin:80/ss@host/")  # Either "admin:80" or "host" may be secret.
    'http://...'
    """
    if not is_live_address(address) or re.fullmatch(r"camera:[^@]*|/dev/video\d+", address):
        return address
    scheme = re.match(r"((?i:https?|rt[sm]ps?)):/+|([a-zA-Z0-9+]+)://", address)
    splits = _split_user_info(address[scheme.end() if scheme else 0 :])
    host = re.fullmatch(_HOST + "(?:[/?][^@]*)?", splits[0][1]) if splits else None
    if not scheme:
        return f"...{host[1] if host else ''}"
    return f"{scheme[1] or scheme[2]}://{host[1] if host else '...'}"


def encode_credentials(url: str) -> str:
    """Percent-encode a URL's user name and password, which may be raw or encoded already.

    >>> encode_credentials("RTSP://admin:p@ss#1%2F@10.0.0.2/live?user=a@b")
    'rtsp://admin:p%40ss%231%2F@10.0.0.2/live?user=a@b'
    """
    scheme, _, location = url.partition("://")
    splits = _split_user_info(location)
    if len(splits) > 1:
        splits = [split for split in splits if re.match(_QUALIFIED_HOST, split[1])]
    if len(splits) != 1:
        raise JaxdistError(
            f"{redact_address(url)}: the host is missing or ambiguous; "
            "percent-encode the password, and any @ in the path (%40)"
        )
    [(user_info, location)] = splits
    encoded = quote(unquote_to_bytes(os.fsencode(user_info)), safe=":!$&'()*,;=")
    return f"{scheme.lower()}://{encoded}{'@' * bool(encoded)}{location}"


def _split_user_info(location: str) -> list[tuple[str, str]]:
    """Each way to read `location` as credentials, which may be empty, and a host with its path."""
    splits = [(location[: x.start()], location[x.end() :]) for x in re.finditer("^|@", location)]
    return [
        (user_info, remainder)
        for user_info, remainder in splits
        if re.fullmatch(_USER_INFO, user_info)
        and re.match(_HOST + r"([/?]|(#[^@]*)?\Z)", remainder)
    ]
