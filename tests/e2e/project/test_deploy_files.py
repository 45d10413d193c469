"""The files in deploy/ agree with the server. tests/full runs them under the real tools."""

import re
import subprocess

import yaml

from tests.deploy.tools import CHART, ROOT, free_port
from tests.e2e.support.model_files import succeed
from tests.e2e.support.serving import Server, wait_for


def test_every_metric_that_they_name_exists(server):
    exported = set(re.findall(r"^(ropewalk_\w+)", server.http("/metrics").text, re.M))
    only_with_tls = {
        "ropewalk_credential_reloads_total",
        "ropewalk_tls_certificate_expiry_timestamp_seconds",
    }
    text = "".join(path.read_text() for path in CHART.glob("*/*"))
    named = set(re.findall(r"\bropewalk_\w+", text))
    assert len(named) > 30
    assert named - exported - only_with_tls == set()


def test_every_alert_has_advice_with_real_flags_and_a_test():
    (group,) = yaml.safe_load((CHART / "files/alerts.yml").read_text())["groups"]
    tests = (ROOT / "tests/deploy/alerts_test.yml").read_text()
    flags = set(re.findall(r"--[\w-]+", succeed("serve", "--help")))
    for rule in group["rules"]:
        assert set(re.findall(r"--[\w-]+", rule["annotations"]["advice"])) <= flags
        assert f'alertname="{rule["alert"]}"' in tests


def test_every_file_has_the_programs_version(client):
    version = client.server_info().version
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert f"image: ropewalk:{version}\n" in (ROOT / "deploy/compose.yaml").read_text()
    assert f"image: ropewalk:{version}-cuda\n" in (ROOT / "deploy/compose.cuda.yaml").read_text()
    assert f'version = "{version}"' in (ROOT / "client/python/pyproject.toml").read_text()


def test_the_images_health_check_follows_readiness(tiny_model):
    port = free_port()

    def healthy():
        env = {"ROPEWALK_STATUS_PORT": str(port)}
        return subprocess.run([ROOT / "deploy/healthcheck.sh"], env=env).returncode == 0

    server = Server(tiny_model, "--status-port", port, "--shutdown-delay", 600)
    with server.client:
        try:
            assert healthy()
            server.process.terminate()
            wait_for(lambda: not healthy())
            assert server.http("/healthz").status == 200, "it still answers"
        finally:
            server.process.kill()
            server.process.wait()
