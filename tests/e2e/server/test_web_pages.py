"""What a web page can make a browser do to the HTTP port."""

import json

import pytest

from tests.e2e.support.model_files import fail
from tests.e2e.support.serving import environment

APP = "https://app.example.com"
BODY = json.dumps({"prompt": "a", "max_tokens": 1})
ALLOW = "Access-Control-Allow-Origin"


def post(server, body=BODY, **headers):
    return server.http("/v1/completions", "POST", body=body, headers=headers)


def preflight(server, origin):
    asked = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,x-stainless-os",
    }
    return server.http("/v1/completions", "OPTIONS", headers=asked)


@pytest.mark.parametrize("origin", [APP, "null", "http://localhost:3000"])
def test_a_page_cannot_use_a_server_without_keys(server, origin):
    for response in post(server, Origin=origin), preflight(server, origin):
        assert response.status == 403 and "--allowed-origins" in response.text
        assert ALLOW not in response.headers


@pytest.mark.parametrize("host", ["evil.example:8000", "127.0.0.1.evil.example", "localhost.evil"])
def test_nor_can_one_whose_name_leads_to_loopback(server, host):
    assert post(server, Host=host).status == 403
    statuses = [
        server.http(path, headers={"Host": host}).status
        for path in ("/v1/models", "/metrics", "/readyz")
    ]
    assert statuses == [403, 403, 200]


@pytest.mark.parametrize("host", ["LocalHost:1", "[::1]:80", "10.1.2.3", "host.docker.internal"])
def test_names_that_no_stranger_controls_are_served(server, host):
    assert post(server, Host=host).status == 200


def test_an_allowed_origin_can_read_answers_streams_and_errors(start_server, tiny_model, tmp_path):
    (tmp_path / "config.yaml").write_text("allowed-origins:\n- HTTPS://App.Example.com:443/\n")
    server = start_server(tiny_model, "--config", tmp_path / "config.yaml")
    stream = json.dumps(json.loads(BODY) | {"stream": True})
    responses = [post(server, body, Origin=APP) for body in (BODY, stream, "{")]
    assert [(r.status, r.headers[ALLOW]) for r in responses] == [(200, APP), (200, APP), (400, APP)]
    assert post(server, Origin=APP + ".evil.example").status == 403
    assert post(server, Host="app.example.com").status == 200


def test_with_keys_a_preflight_needs_none_and_the_key_decides(start_server, tiny_model):
    server = start_server(tiny_model, "--api-key", "k", "--allowed-origins", APP)
    allowed = preflight(server, APP)
    assert (allowed.status, allowed.headers[ALLOW]) == (200, APP)
    assert allowed.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    assert ALLOW not in preflight(server, "https://evil.example").headers
    assert post(server, Origin=APP).status == 401
    response = post(server, Origin="app://mine", Host="llm.example.com", Authorization="Bearer k")
    assert response.status == 200 and ALLOW not in response.headers


@pytest.mark.parametrize("origin", ["app.example.com", APP + "/chat", "https://*.example.com"])
def test_what_is_no_origin_is_refused(origin):
    error = fail("serve", "none", "--allowed-origins", origin, env=environment())
    assert "must be * or an origin" in error
