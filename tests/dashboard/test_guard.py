"""Who may read the dashboard."""

import pytest

from backscroll.dashboard.app import Dashboard
from backscroll.dashboard.guard import Access
from backscroll.errors import StoreError
from kit.programs import TOKEN

PATHS = ["/", "/main.js", "/api/overview", "/api/changes", "/metrics", "/events"]


def status(client, path, **headers):
    with client.stream("GET", path, headers=headers) as response:
        return response.status_code


def test_a_foreign_host_or_origin_is_refused(serve):
    client = serve()
    port = client.base_url.port
    for path in PATHS:
        assert status(client, path, host=f"localhost:{port}", origin=f"http://localhost:{port}") == 200
        for host in ("other.test", f"localhost.other.test:{port}", "127.0.0.1.other.test", "other.test@localhost"):
            assert status(client, path, host=host) == 403
        for origin in ("http://other.test", "null", f"http://127.0.0.1:{port + 1}"):
            assert status(client, path, origin=origin) == 403
    assert client.post("/api/overview").status_code == 405


def test_an_invited_origin_reads_only_the_status_stream(serve):
    origin = "http://localhost:3000"
    client = serve(origins=[origin])
    assert [path for path in PATHS if status(client, path, origin=origin) == 200] == ["/events"]
    with client.stream("GET", "/events", headers={"origin": origin}) as response:
        assert response.headers["access-control-allow-origin"] == origin


def test_a_token_is_needed_everywhere_and_leaves_the_address(serve):
    client = serve()
    del client.headers["authorization"]
    for path in PATHS:
        assert status(client, path) == status(client, f"{path}?token=é") == 401
        assert status(client, path, authorization=f"Bearer {TOKEN}x") == 401
        assert status(client, path, authorization=f"Bearer {TOKEN}") == 200
    page = client.get(f"/?token={TOKEN}", follow_redirects=True)
    assert (page.status_code, page.url.query) == (200, b"")
    assert status(client, "/api/overview") == 200
    assert status(client, "/api/overview", host="other.test") == 403


@pytest.mark.parametrize("token", ["", "short", "sixteen letters with spaces"])
def test_a_weak_token_is_refused(token, command):
    assert "at least 16" in command("ui", "--port", 0, "--token", token, code=1)


def test_beyond_loopback_only_addresses_and_given_names_are_known():
    access = Access(TOKEN, "0.0.0.0", ["box.test"])
    assert [access.knows(host) for host in ("192.0.2.7:80", "BOX.test", "other.test")] == [True, True, False]
    assert not Access(TOKEN).knows("192.0.2.7:80")


def test_a_taken_port_and_a_damaged_store_are_clear_errors(serve, command, tmp_path):
    assert "cannot listen on 127.0.0.1" in command("ui", "--port", serve().base_url.port, code=1)
    (damaged := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match="not a database"):
        Dashboard(str(damaged), 0, Access(TOKEN))
