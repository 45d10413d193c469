# Values that turn on every part of the chart that can be on at once.
image: {pullSecrets: [registry]}
settings: {kv_cache_size: 16777216, max-context: 256, threads: 1}
gpu: {count: 1, runtimeClassName: nvidia}
modelVolume: {createClaim: true, storageClassName: shared}
secrets: {hubToken: hub, apiKeys: keys, tls: certificate}
disruptionBudget: {maxUnavailable: 25%}
service: {annotations: {team: a}}
gateway:
  parentRefs: [{name: public, namespace: gateways}]
  grpcRoute: {enabled: true, hostnames: [grpc.example.com]}
  httpRoute: {enabled: true, hostnames: [api.example.com]}
inferencePool: {enabled: true}
autoscaling: {enabled: true}
monitoring:
  labels: {release: prometheus}
  serviceMonitor: {enabled: true}
  alerts: {enabled: true}
  dashboard: {enabled: true}
extraEnv: [{name: TZ, value: UTC}]
extraVolumes: [{name: spill, emptyDir: {}}]
extraVolumeMounts: [{name: spill, mountPath: /spill}]
podAnnotations: {team: a}
podLabels: {team: a}
nodeSelector: {pool: gpu}
tolerations: [{key: spot, operator: Exists}]
priorityClassName: serving
