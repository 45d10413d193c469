image:
  repository: ropewalk
  tag: ""  # default: the chart's appVersion, with -cuda if gpu.count is above 0
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

replicas: 2  # unless autoscaling is on

# A hub id, or a path under /models. Not used if settings.models lists several.
model: HuggingFaceTB/SmolLM2-135M-Instruct
# Any other key of the server's config file, such as quantize, max-context or models.
settings: {}
# Seconds that a pod may take to download and load its models.
startupSeconds: 1800

# The server sizes its threads and its KV cache from the limits.
resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {cpu: "2", memory: 4Gi}

gpu:
  count: 0
  resourceName: nvidia.com/gpu
  runtimeClassName: ""

# Mounted at /models. With no claim, each pod downloads into a folder of its own.
modelVolume:
  existingClaim: ""
  createClaim: false
  storageClassName: ""
  accessMode: ReadWriteMany  # every replica mounts it
  size: 50Gi

# Each is the name of a Secret in the release's namespace.
secrets:
  hubToken: ""  # key "token"
  apiKeys: ""  # key "api-keys", with lines of NAME KEY [admin]
  tls: ""  # keys "tls.crt" and "tls.key"
  clientCa: ""  # key "ca.crt"; turns on mutual TLS

# The grace period is their sum and ten seconds.
shutdown:
  delaySeconds: 5  # not ready but still serving, while balancers catch up
  drainSeconds: 60  # for open streams to finish

disruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  annotations: {}

# Routes attach to these Gateways, as in [{name: public, namespace: gateways}]. Some Gateways refuse
# a GRPCRoute and an HTTPRoute that share a hostname.
gateway:
  parentRefs: []
  grpcRoute:
    enabled: false
    hostnames: []
  httpRoute:
    enabled: false
    hostnames: []

# Sends gateway.httpRoute through llm-d's router, which picks a pod by queue, KV use and prefix.
inferencePool:
  enabled: false
  failureMode: FailOpen
  router:
    image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.10.0
    resources:
      requests: {cpu: "1", memory: 1Gi}

autoscaling:
  enabled: false
  # "hpa" reads the custom metrics API, as prometheus-adapter serves it. "keda" asks prometheusUrl.
  kind: hpa
  prometheusUrl: ""
  minReplicas: 2
  maxReplicas: 8
  # Targets for the average pod.
  waitingSequences: 4
  kvCachePercent: 80
  scaleDownSeconds: 600

monitoring:
  # Put on the three objects below, for a Prometheus that selects by label.
  labels: {}
  serviceMonitor:
    enabled: false
    interval: 15s
  # The rules and the dashboard cover every release, so turn them on in one.
  alerts:
    enabled: false
  dashboard:
    enabled: false  # a ConfigMap for Grafana's sidecar

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
