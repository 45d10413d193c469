"""The Helm chart and the Compose file, as far as they can be checked with no cluster or engine."""

import json
import os
import re
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from grpc import insecure_channel
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.deploy.tools import CHART, ROOT, refusal, run, tool
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_model import write_tiny_model

EVERYTHING = ["--values", ROOT / "tests/deploy/all-features.yaml"]
KEDA = ["--set", "autoscaling.kind=keda,autoscaling.prometheusUrl=http://prometheus:9090"]
VARIANTS = {
    "defaults": [],
    "everything": EVERYTHING,
    "keda": [*EVERYTHING, *KEDA, "--set", "inferencePool.enabled=false,secrets.clientCa=ca"],
}
CUSTOM = {"GRPCRoute", "HTTPRoute", "InferencePool", "PrometheusRule", "ScaledObject"}
CUSTOM |= {"ServiceMonitor"}


def template(*options, release="ropewalk"):
    return [tool("helm"), "template", release, CHART, "--namespace", "models", *options]


def render(*options, release="ropewalk"):
    """The objects, by kind and name."""
    objects = filter(None, yaml.safe_load_all(run(*template(*options, release=release))))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def pod(objects, name="ropewalk"):
    return objects["Deployment", name]["spec"]["template"]


def config(objects):
    return yaml.safe_load(objects["ConfigMap", "ropewalk"]["data"]["config.yaml"])


@pytest.mark.parametrize("variant", VARIANTS)
def test_helm_lint(variant):
    run(tool("helm"), "lint", "--strict", CHART, *VARIANTS[variant])


@pytest.mark.parametrize("version", ["1.27", "1.37"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_objects_fit_the_kubernetes_schemas(variant, version):
    for (kind, _), each in render(*VARIANTS[variant]).items():
        if kind not in CUSTOM:
            kubernetes_validate.validate(each, version, strict=True)


def closed(schema):
    """The API server drops a field that a definition lacks; this makes it an error."""
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    if "items" in schema:
        result["items"] = closed(schema["items"])
    if "properties" in schema:
        result["properties"] = {name: closed(s) for name, s in schema["properties"].items()}
        result.setdefault("additionalProperties", False)
    if "pattern" in schema:  # Go allows (?i) in the middle
        result["pattern"] = schema["pattern"].replace("(?i)", "")
    return result


@pytest.mark.parametrize("kind", sorted(CUSTOM))
def test_custom_objects_fit_their_definitions(kind):
    folder = os.environ.get("ROPEWALK_TEST_CRDS") or pytest.skip("ROPEWALK_TEST_CRDS is not set")
    definitions = [yaml.safe_load(path.read_text()) for path in Path(folder).glob("*.yaml")]
    (definition,) = [d["spec"] for d in definitions if d["spec"]["names"]["kind"] == kind]
    versions = {f"{definition['group']}/{v['name']}": v for v in definition["versions"]}
    ours = [each for options in VARIANTS.values() for each in render(*options).values()]
    ours = [each for each in ours if each["kind"] == kind]
    assert ours
    for each in ours:
        assert versions[each["apiVersion"]]["served"]
        jsonschema.validate(each, closed(versions[each["apiVersion"]]["schema"]["openAPIV3Schema"]))


def test_selectors_and_references_find_what_they_mean():
    objects = render(*EVERYTHING)

    def pods(selector):
        labels = {name: pod(objects, name)["metadata"]["labels"] for name in deployments}
        return [name for name in labels if selector.items() <= labels[name].items()]

    def spec(kind, name="ropewalk"):
        return objects[kind, name]["spec"]

    def ports(service):
        return {port["name"]: port["port"] for port in spec("Service", service)["ports"]}

    deployments = ["ropewalk", "ropewalk-router"]
    for kind in ["Deployment", "PodDisruptionBudget", "InferencePool"]:
        assert pods(spec(kind)["selector"]["matchLabels"]) == ["ropewalk"]
    assert pods(spec("Service")["selector"]) == ["ropewalk"]
    assert pods(spec("Service", "ropewalk-headless")["selector"]) == ["ropewalk"]
    assert pods(spec("Service", "ropewalk-router")["selector"]) == ["ropewalk-router"]

    wanted = spec("ServiceMonitor")["selector"]["matchLabels"].items()
    scraped = [key for key, each in objects.items() if wanted <= each["metadata"]["labels"].items()]
    assert scraped == [("Service", "ropewalk-headless")], "each pod is scraped once"
    status = ports("ropewalk-headless")[spec("ServiceMonitor")["endpoints"][0]["port"]]
    assert status == config(objects)["status-port"]

    backend = spec("GRPCRoute")["rules"][0]["backendRefs"][0]
    assert backend["port"] == ports(backend["name"])["grpc"] == config(objects)["grpc-port"]
    backend = spec("HTTPRoute")["rules"][0]["backendRefs"][0]
    pool = spec(backend["kind"], backend["name"])
    assert pool["targetPorts"] == [{"number": config(objects)["http-port"]}]
    picker = pool["endpointPickerRef"]
    assert picker["port"]["number"] in ports(picker["name"]).values()

    router = yaml.safe_load(objects["ConfigMap", "ropewalk-router"]["data"]["router.yaml"])
    (extractor,) = [each for each in router["plugins"] if each["type"] == "core-metrics-extractor"]
    engine = pod(objects)["metadata"]["labels"]["llm-d.ai/engine-type"]
    assert [each["name"] for each in extractor["parameters"]["engineConfigs"]] == [engine]


def test_the_grace_period_outlasts_the_drain():
    objects = render("--set", "shutdown.delaySeconds=20,shutdown.drainSeconds=300")
    assert (config(objects)["shutdown-delay"], config(objects)["drain-timeout"]) == (20, 300)
    assert pod(objects)["spec"]["terminationGracePeriodSeconds"] == 330


def test_a_gpu_brings_its_image_and_its_limit():
    (container,) = pod(render("--set", "gpu.count=2"))["spec"]["containers"]
    assert container["image"].endswith("-cuda")
    assert container["resources"]["limits"] == {"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": 2}


@pytest.mark.parametrize("release", ["1", "a.b", "x" * 53])
def test_any_release_name_gives_valid_names(release):
    for (kind, name), each in render(*EVERYTHING, release=release).items():
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name), kind
        assert each["metadata"]["labels"]["app.kubernetes.io/instance"] == release


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replica=3", "replica"),
        ("autoscaling.kvCachePercent=800", "kvCachePercent"),
        ("autoscaling.enabled=true,autoscaling.kind=keda", "needs autoscaling.prometheusUrl"),
        ("gateway.grpcRoute.enabled=true", "needs gateway.parentRefs"),
        ("secrets.clientCa=ca", "needs secrets.tls"),
        ("settings.drain_timeout=900", "settings.drain-timeout is set by the chart"),
        ("settings.api-key=k", "secrets.apiKeys"),
    ],
)
def test_bad_values_are_refused(values, cause):
    assert cause in refusal(*template("--set", values))


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "secure"])
def test_a_server_runs_on_the_rendered_config_and_passes_the_probes(tmp_path, secure):
    model = write_tiny_model(tmp_path / "tiny.gguf")
    options = EVERYTHING if secure else []
    objects = render(*options, "--set", f"model={model},shutdown.delaySeconds=0")
    (container,) = pod(objects)["spec"]["containers"]

    # The pod's volumes, under tmp_path.
    mounts = {m["name"]: tmp_path / m["mountPath"][1:] for m in container["volumeMounts"]}
    for folder in mounts.values():
        folder.mkdir(parents=True)
    text = objects["ConfigMap", "ropewalk"]["data"]["config.yaml"]
    (mounts["config"] / "config.yaml").write_text(text.replace(" /etc/", f" {tmp_path}/etc/"))
    if secure:
        (mounts["apikeys"] / "api-keys").write_text("team a-key-that-is-long-enough\n")
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout tls.key -out tls.crt"
        run(tool("openssl"), *request.split(), cwd=mounts["tls"])

    arguments = [each.replace("/etc/", f"{tmp_path}/etc/") for each in container["args"][1:]]
    local = ["--host", "127.0.0.1", "--status-port", 0, "--log-format", "text"]
    with Server(*arguments, *local) as server:
        server.http_address = server.wait_for_log(r"listening for probes on (\S+)\n")[1]
        for name in ["startupProbe", "readinessProbe", "livenessProbe"]:
            if secure:
                assert container[name]["httpGet"]["port"] == "status"
                assert server.http(container[name]["httpGet"]["path"]).status == 200
                continue
            request = health_pb2.HealthCheckRequest(service=container[name]["grpc"]["service"])
            with insecure_channel(server.address) as channel:
                answer = health_pb2_grpc.HealthStub(channel).Check(request)
            assert answer.status == answer.SERVING
        assert server.metric("ready") == 1
        if not secure:
            assert len(server.client.generate("a", max_tokens=3, ignore_eos=True).token_ids) == 3


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.cuda.yaml"]])
def test_compose_reads_the_files_and_what_they_mount_exists(files):
    options = [f"--file={ROOT / 'deploy' / name}" for name in files]
    project = json.loads(run(tool("docker-compose"), *options, "config", "--format", "json"))
    services = project["services"]
    assert set(services) == {"ropewalk", "prometheus", "grafana"}
    build = services["ropewalk"]["build"]
    assert f" AS {build['target']}\n" in (Path(build["context"]) / "Dockerfile").read_text()
    for service in services.values():
        assert all(Path(v["source"]).is_file() for v in service["volumes"] if v["type"] == "bind")
        assert all(port["host_ip"] == "127.0.0.1" for port in service["ports"])
