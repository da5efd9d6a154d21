from types import SimpleNamespace

import pytest
from starlette.datastructures import Headers

from backscroll import serving
from backscroll.errors import SettingsError


@pytest.mark.parametrize(
    ("header", "token", "expected"),
    [
        (b"Bearer x", "x", True),
        (b"bearer x", "x", True),
        (b"Bearer two words", "two words", True),
        ("Bearer clé".encode(), "clé", True),
        (b"Bearer X", "x", False),
        (b"Bearer xx", "x", False),
        (b"Basic x", "x", False),
        (b"x", "x", False),
        (b"Bearer \xff", "x", False),
        (b"", "x", False),
        (b"", None, True),
        (b"", "", True),
    ],
)
def test_the_bearer_check(header, token, expected):
    assert serving.is_authorised(Headers(raw=[(b"authorization", header)]), token) is expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("LOCALHOST:80", True),
        ("127.0.0.1", True),
        ("[::1]:8788", True),
        ("localhost.example", False),
        ("localhost:80@site.example", False),
        ("0.0.0.0", False),
        ("", False),
    ],
)
def test_which_host_headers_mean_this_machine(header, expected):
    assert serving.is_loopback(serving.host_in(header)) is expected


def test_only_a_server_beyond_loopback_that_was_given_no_names_takes_any():
    def listener(address):
        return SimpleNamespace(getsockname=lambda: (address, 1))

    headers = Headers({"host": "site.example"})
    assert serving.foreign(headers, serving.own_names(listener("0.0.0.0"), ())) is None
    assert serving.foreign(headers, serving.own_names(listener("0.0.0.0"), ["proxy.example"]))[0] == 421
    assert serving.foreign(headers, serving.own_names(listener("::1"), ()))[0] == 421
    with pytest.raises(SettingsError, match="without a scheme"):
        serving.own_names(listener("::1"), ["https://proxy.example"])
