"""TLS and API keys, on both ports."""

import json
import shutil
import ssl
from types import SimpleNamespace

import grpc
import pytest
import ropewalk
from ropewalk import _wire

from tests.e2e.support.certificates import Identity
from tests.e2e.support.client_tools import cli
from tests.e2e.support.model_files import fail
from tests.e2e.support.serving import (
    ENDLESS,
    PATIENCE,
    Server,
    connect,
    environment,
    force,
    wait_for,
)

COMPLETION = json.dumps({"model": "tiny", "prompt": "a", "max_tokens": 1})


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ca, other_ca = Identity.make(folder, "ca"), Identity.make(folder, "other-ca")
    signed = {name: Identity.make(folder, name, ca) for name in ("first", "second", "client")}
    stranger = Identity.make(folder, "stranger", other_ca)
    return SimpleNamespace(ca=ca, other_ca=other_ca, stranger=stranger, **signed)


@pytest.fixture(scope="module")
def locked(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    (folder / "keys").write_text(
        "ann ann-key\nann ann-next\nbob bob-key weights\nroot root-key admin\n"
    )
    with Server(tiny_model, "--api-keys-file", folder / "keys", "--model-dir", folder) as server:
        yield server


def answers(address, **options):
    with ropewalk.Client(address, **{"api_key": "", "max_retries": 0} | options) as client:
        return client.generate("a", max_tokens=2, **force(98), timeout=PATIENCE).text == "bb"


def complete(server, **options):
    return server.http("/v1/completions", "POST", body=COMPLETION, **options).status


def serving_tls(identity):
    return ["--tls-cert", identity.cert, "--tls-key", identity.key, "--status-port", 0]


def names_shown(server, ca):
    """The common name of the certificate on each port."""
    context = ca.trusted()
    context.set_alpn_protocols(["h2", "http/1.1"])
    names = []
    for address in (server.address, server.http_address):
        with context.wrap_socket(connect(address), server_hostname="127.0.0.1") as tls:
            names.append(tls.getpeercert()["subject"][0][0][1])
    return names


@pytest.mark.parametrize(
    "headers", [(), (("authorization", "Bearer ann-ke"),)], ids=["none", "bad"]
)
def test_every_rpc_of_the_api_needs_a_key(locked, headers):
    paths = [
        f"/{file.package}.{service.name}/{rpc.name}"
        for file in _wire._FILES
        if file.package == "ropewalk.v1"
        for service in file.service
        for rpc in service.method
    ]
    assert len(paths) >= 8
    with grpc.insecure_channel(locked.address) as channel:
        for path in paths:
            call = channel.stream_stream(path)(iter([b""]), metadata=headers, timeout=PATIENCE)
            assert call.code() == grpc.StatusCode.UNAUTHENTICATED, path


def test_a_key_opens_both_ports(locked):
    assert answers(locked.address, api_key="ann-key\n")
    for headers in ({"Authorization": "bearer ann-key"}, {"X-Api-Key": "root-key"}):
        assert complete(locked, headers=headers) == 200
    assert complete(locked) == complete(locked, headers={"X-Api-Key": "ann"}) == 401
    assert locked.http("/v1/models").status == 401


def test_probes_and_metrics_need_no_key(locked):
    assert [locked.http(path).status for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    with grpc.insecure_channel(locked.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"", timeout=PATIENCE) == b"\x08\x01"


def test_only_an_admin_loads_and_unloads(locked):
    with ropewalk.Client(locked.address, api_key="ann-key") as ann:
        for call in (lambda: ann.load_model(name="tiny"), lambda: ann.unload_model("tiny")):
            with pytest.raises(ropewalk.PermissionDeniedError, match="admin key"):
                call()
    with ropewalk.Client(locked.address, api_key="root-key") as root:
        assert root.load_model(name="tiny").name == "tiny"


def test_weights_need_an_admin_or_a_grant(locked):
    name = "blk.0.ffn_up.weight"
    with (
        ropewalk.Client(locked.address, api_key="ann-key") as ann,
        pytest.raises(ropewalk.PermissionDeniedError, match="weights"),
    ):
        ann.weight(name)
    for key in "bob-key", "root-key":
        with ropewalk.Client(locked.address, api_key=key) as client:
            assert client.apply("dequantize", client.weight(name)).numpy().any()


def test_a_handle_belongs_to_its_keys_name(locked):
    with (
        ropewalk.Client(locked.address, api_key="ann-key") as ann,
        grpc.insecure_channel(locked.address) as channel,
    ):
        kept = ann.tensor([1.0, 2.0])

        def call(key, rpc, **fields):
            method = _wire.method(channel, "TensorService", rpc)
            request = _wire.message(f"{rpc}Request", **fields)
            return method(request, metadata=[("x-api-key", key)], timeout=PATIENCE)

        negate = [{"name": "negate", "inputs": [{"handle": kept.handle}]}]
        for key in "bob-key", "root-key":
            assert call(key, "Get", handle=kept.handle).code() == grpc.StatusCode.NOT_FOUND
            with pytest.raises(grpc.RpcError, match="another key's"):
                call(key, "Apply", ops=negate)
            assert call(key, "Renew", handles=[kept.handle]).missing == [0]
            assert call(key, "Free", handles=[kept.handle]).freed == 0
        assert len(call("ann-next", "Apply", ops=negate).results) == 1
        assert kept.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("key", "cause"),
    [("hush,hush2", "one key"), ("${HUSH}", "placeholder"), ("$(hush)", "placeholder")],
)
def test_a_key_that_is_not_what_was_meant_is_refused(key, cause):
    error = fail("serve", "none", "--api-key", key, env=environment())
    assert cause in error and "hush" not in error.lower()


def test_the_log_says_whether_keys_are_needed(locked, server):
    assert "calls need an API key; there are 4" in locked.log
    assert "there are no API keys" in server.log


def test_the_cli_takes_a_key(locked):
    command = ["tokenize", "a", "--server", locked.address]
    assert cli(*command, "--api-key", "ann-key") == "97\n"
    assert cli(*command, env={"ROPEWALK_API_KEY": "ann-key"}) == "97\n"
    assert "needs an API key" in cli(*command, code=1)
    assert "not allowed" in cli(*command, "--api-key", "a\nb", code=1)


def test_keys_follow_their_file(start_server, tiny_model, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("ann old-key\n")
    server = start_server(tiny_model, "--api-keys-file", keys, "--api-key", "flag-key")

    def reloaded(text, outcome):
        keys.write_text(text)
        wait_for(lambda: server.metric("credential_reloads_total", outcome=outcome))

    reloaded("forgot-the-name\n", "failed")
    assert answers(server.address, api_key="old-key")
    reloaded("ann new-key\n", "ok")
    assert answers(server.address, api_key="new-key") and answers(
        server.address, api_key="flag-key"
    )
    with pytest.raises(ropewalk.UnauthenticatedError):
        answers(server.address, api_key="old-key")
    assert "-key" not in server.log.replace(str(tmp_path), "") and "forgot" not in server.log


def test_one_key_cannot_fill_the_queue(start_server, tiny_model):
    keys = ["--api-key", "greedy", "--admin-api-key", "modest"]
    flags = ["--max-sequences", 1, "--max-queue", 8, *keys]
    server = start_server(tiny_model, *flags, client_options={"api_key": "greedy"})
    streams = [server.client.stream(**ENDLESS | {"n": 1}) for _ in range(12)]
    admitted = lambda: server.metric("sequences_running") + server.metric("sequences_waiting")  # noqa: E731
    refused = lambda: server.metric("requests_total", outcome="resource_exhausted")  # noqa: E731
    wait_for(lambda: admitted() + refused() == len(streams))
    before = admitted()
    with ropewalk.Client(server.address, api_key="modest") as other:
        stream = other.stream("a", max_tokens=1, **force(98))
        wait_for(lambda: server.metric("prompt_tokens_total") > before)
        for greedy in streams:
            greedy.close()
        assert stream.result().text == "b"


def test_a_new_certificate_is_picked_up_and_a_bad_pair_is_not(
    start_server, tiny_model, pki, tmp_path
):
    live = Identity(tmp_path / "live.crt", tmp_path / "live.key")
    shutil.copy(pki.first.cert, live.cert)
    shutil.copy(pki.first.key, live.key)
    tls = {"tls": ropewalk.Tls(pki.ca.cert)}
    server = start_server(tiny_model, *serving_tls(live), client_options=tls)
    assert names_shown(server, pki.ca) == ["first", "first"]
    assert complete(server, tls=pki.ca.trusted()) == 200
    for wrong in ({}, {"tls": ropewalk.Tls(pki.other_ca.cert)}):
        with pytest.raises(ropewalk.UnavailableError):
            answers(server.address, **wrong)
    assert server.client.server_info().ready

    shutil.copy(pki.second.cert, live.cert)
    server.wait_for_log("not reloading .* is not the key")
    assert names_shown(server, pki.ca) == ["first", "first"]

    shutil.copy(pki.second.key, live.key)
    wait_for(lambda: server.metric("credential_reloads_total", what="tls", outcome="ok"))
    assert names_shown(server, pki.ca) == ["second", "second"]
    assert server.client.server_info().ready and answers(server.address, **tls)
    expiry = ssl._ssl._test_decode_cert(str(live.cert))["notAfter"]
    seconds = server.metric("tls_certificate_expiry_timestamp_seconds")
    assert seconds == ssl.cert_time_to_seconds(expiry)


def test_mutual_tls(start_server, tiny_model, pki):
    server = start_server(tiny_model, *serving_tls(pki.first), "--tls-client-ca", pki.ca.cert)
    ca, client = pki.ca.cert, pki.client
    assert answers(server.address, tls=ropewalk.Tls(ca, client.cert, client.key))
    assert complete(server, tls=pki.ca.trusted(client)) == 200
    flags = ["--server", server.address, "--tls-ca", ca]
    assert (
        cli("tokenize", "a", *flags, "--tls-cert", client.cert, "--tls-key", client.key) == "97\n"
    )
    assert "unavailable" in cli("tokenize", "a", *flags, code=1)

    for shown in (None, pki.stranger):
        files = (shown.cert, shown.key) if shown else ()
        with pytest.raises(ropewalk.UnavailableError):
            answers(server.address, tls=ropewalk.Tls(ca, *files))
        with pytest.raises(OSError):
            complete(server, tls=pki.ca.trusted(shown))
    assert server.http("/readyz", address=server.status_address).status == 200
    assert complete(server, address=server.status_address) == 404


def test_bad_credentials_stop_the_start(tiny_model, pki, tmp_path):
    cert, key = ["--tls-cert", pki.first.cert], ["--tls-key", pki.first.key]
    cut, empty = tmp_path / "cut.crt", tmp_path / "empty"
    cut.write_bytes(pki.first.cert.read_bytes() + pki.ca.cert.read_bytes()[:200])
    empty.touch()
    cases = [
        (cert, "go together"),
        (["--tls-client-ca", pki.ca.cert], "needs --tls-cert"),
        ([*cert, "--tls-key", pki.second.key], "is not the key"),
        ([*cert, "--tls-key", pki.first.cert], "no private key"),
        ([*key, "--tls-cert", cut], "damaged certificate"),
        ([*cert, *key, "--tls-client-ca", empty], "is empty"),
        ([*cert, *key, "--tls-client-ca", pki.ca.key], "no certificate"),
        (["--api-keys-file", tmp_path / "absent"], "absent"),
        (["--api-key", "two words"], "without spaces"),
    ]
    for flags, complaint in cases:
        assert complaint in fail("serve", tiny_model, *flags, env=environment())
