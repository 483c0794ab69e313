"""Safe by default. The foreign names here are only ever headers, sent to our own daemon on loopback."""

import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from earmark import Settings
from earmark.http.guard import Guard
from tests.support.daemon import UPGRADE, Daemon, listen, read_until, refusal, run

TOKEN = "correct-horse-battery-staple"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def guarded(classifier):
    config = f'token = "{TOKEN}"\npublic_hosts = ["earmark.test"]\nallowed_origins = ["https://desk.test"]'
    with Daemon(config=config) as daemon:
        yield daemon


@pytest.mark.parametrize("origin", ["https://foreign.test", "null", "http://127.0.0.1:1", "http://localhost.test"])
def test_a_foreign_page_is_refused(daemon, origin):
    assert refusal(daemon, "/v1/events", origin=origin)[0] == 403
    assert refusal(daemon, "/v1/listen?rate=8000&encoding=mulaw", origin=origin)[0] == 403
    for path in ("/v1/demo", "/v1/classify"):
        assert daemon.http.post(path, headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize("host", ["foreign.test", "127.0.0.1.foreign.test", "localhost.test:8765", "["])
def test_a_name_that_was_pointed_at_us_is_refused(daemon, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert daemon.http.get("/v1/streams", headers=headers).status_code == 403
    assert daemon.http.get("/v1/events", headers=headers | UPGRADE).status_code == 403


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "[::1]"])
def test_our_own_page_needs_no_credential(daemon, name):
    host = f"{name}:{daemon.port}"
    assert daemon.http.get("/v1/streams", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize(("host", "status"), [("pbx.test:8765", 200), ("foreign.test:8765", 403)])
def test_the_name_that_it_listens_on_is_served(host, status):
    guard = Guard(Response(), lambda: Settings(host="pbx.test", token=TOKEN))
    assert TestClient(guard).get("/v1/streams", headers=BEARER | {"Host": host}).status_code == status


@pytest.mark.parametrize("offered", ["", "wrong", TOKEN[:-1], "%C3%B1"])
def test_data_needs_the_token(guarded, offered):
    for path in ("/v1/streams", "/v1/status", "/metrics", "/openapi.json"):
        assert guarded.http.get(f"{path}?token={offered}").status_code == 401
    assert guarded.http.post(f"/v1/classify?token={offered}").status_code == 401
    assert refusal(guarded, f"/v1/events?token={offered}")[0] == 401


def test_the_token_works_as_a_header_or_in_the_query_and_is_never_logged(guarded):
    with guarded.connect("/v1/events", additional_headers=BEARER) as socket:
        assert listen(guarded, [], f"rate=8000&encoding=mulaw&token={TOKEN}") == read_until(socket, "end")
    assert TOKEN not in guarded.log


@pytest.mark.parametrize(
    ("header", "query"), [("Basic YXBwOml0cy1vd24=", TOKEN), ("Bearer a-proxys-own", TOKEN), (f"Bearer {TOKEN}", "old")]
)
def test_any_matching_credential_counts(guarded, header, query):
    assert guarded.http.get(f"/v1/streams?token={query}", headers={"Authorization": header}).status_code == 200


@pytest.mark.parametrize("path", ["/", "/healthz", "/readyz"])
def test_the_page_and_the_probes_are_open(guarded, path):
    assert guarded.http.get(path).status_code == 200


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://earmark.test", 200),
        ("https://desk.test", 200),
        ("https://foreign.test", 403),
        ("https://earmark.test:443", 200),
        ("https://desk.test:443", 200),
        ("https://desk.test:80", 403),
        ("https://desk.test:8443", 403),
    ],
)
def test_behind_a_proxy_only_listed_origins_pass_even_with_the_token(guarded, origin, status):
    assert (
        guarded.http.get("/v1/streams", headers=BEARER | {"Host": "earmark.test", "Origin": origin}).status_code
        == status
    )


@pytest.mark.parametrize(
    ("config", "needed"),
    [
        ('host = "0.0.0.0"', "token"),
        ('host = "::"', "token"),
        ('host = "0.0.0.0"\ntoken = ""', "token"),
        ('public_hosts = ["earmark.test"]', "token"),
        ('zeromq.host = "0.0.0.0"', "client_keys"),
    ],
)
def test_it_will_not_start_exposed(tmp_path, config, needed):
    (tmp_path / "config.toml").write_text(config)
    status, _, errors = run("serve", "--source", "none", "--port", 0, cwd=tmp_path)
    assert status == 1
    assert needed in errors
