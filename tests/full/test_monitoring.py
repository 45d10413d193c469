"""A real Prometheus scrapes a loaded server, with the alert rules and the dashboard's queries."""

import json
import math
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import ropewalk
import yaml

from tests.deploy.load import Crowd, requests
from tests.deploy.tools import CHART, ROOT, dashboard_queries, free_port, run, tool
from tests.e2e.support.serving import Server, wait_for
from tests.e2e.support.tiny_model import write_tiny_model


@pytest.fixture
def server(tmp_path):
    model = write_tiny_model(tmp_path / "tiny.gguf", context=1024)
    with Server(model, "--max-sequences", 4, "--max-queue", 4) as running:
        yield running


@pytest.fixture
def prometheus(server, tmp_path):
    """Runs with the Compose file's configuration, and gives a function that calls its API."""
    config = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    config["rule_files"] = [str(CHART / "files" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [server.http_address]}]
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"

    def ask(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urlencode(parameters)}"
        with build_opener(ProxyHandler({})).open(url) as response:
            return json.load(response)["data"]

    def scraping():
        try:
            return values(ask, "ropewalk_ready")
        except OSError:
            return False

    command = [tool("prometheus"), f"--web.listen-address={address}", "--log.level=warn"]
    command += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    with subprocess.Popen(command) as process:
        try:
            wait_for(scraping)
            yield ask
        finally:
            process.terminate()


def values(prometheus, query):
    return [float(each["value"][1]) for each in prometheus("query", query=query)["result"]]


def test_promtool_passes_the_rules_and_their_tests():
    run(tool("promtool"), "check", "config", ROOT / "deploy/prometheus.yml")
    run(tool("promtool"), "test", "rules", ROOT / "tests/deploy/alerts_test.yml")


def test_every_dashboard_query_returns_data(server, prometheus):
    with Crowd(server, 12) as crowd:
        wait_for(lambda: crowd.seen["summed"] > 3)
        time.sleep(3)
    run(tool("promtool"), "check", "metrics", input=server.http("/metrics").text)

    queries = dashboard_queries()
    assert len(queries) > 40
    for title, query in queries:
        everything = re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "5m"))
        found = values(prometheus, everything)
        assert found and all(map(math.isfinite, found)), f"{title}: {everything}"

    (group,) = prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_counters_equal_what_the_clients_counted(server, prometheus):
    def call(index, request):
        streamed, bad = index % 2 == 0, index % 10 == 3
        rpc = "GenerateStream" if streamed else "Generate"
        options = request | {"top_p": 7 if bad else 1}
        try:
            answer = client.stream(**options).result() if streamed else client.generate(**options)
        except ropewalk.InvalidArgumentError:
            outcome, counts = "invalid_argument", {}
        except ropewalk.ResourceExhaustedError:
            outcome, counts = "resource_exhausted", {}
        else:
            outcome = "ok"
            counts = {
                "prompt_tokens_total": len(request["token_ids"]),
                "generated_tokens_total": len(answer.token_ids),
                "prefix_cache_hit_tokens_total": answer.usage.cached_tokens,
                "time_to_first_token_seconds_count": 1,
            }
        counts[f'requests_total{{rpc="{rpc}",outcome="{outcome}"}}'] = 1
        return Counter(counts | {"request_duration_seconds_count": 1})

    with ropewalk.Client(server.address, max_retries=0) as client, ThreadPoolExecutor(16) as pool:
        counted = sum(pool.map(call, range(600), requests(600)), Counter())
    print(dict(counted))
    assert len(counted) == 10, "each outcome happened"

    finished = time.time()
    wait_for(lambda: values(prometheus, "timestamp(ropewalk_ready)")[0] > finished + 1)
    assert {name: sum(values(prometheus, f"ropewalk_{name}")) for name in counted} == counted
