{{- $name := include "ropewalk.name" . }}
{{- $gateway := .Values.gateway }}
{{- if and (or $gateway.grpcRoute.enabled $gateway.httpRoute.enabled) (not $gateway.parentRefs) }}
{{- fail "a route needs gateway.parentRefs, such as [{name: my-gateway}]" }}
{{- end }}
{{- if $gateway.grpcRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  {{- include "ropewalk.metadata" (dict "root" .) | nindent 2 }}
spec:
  parentRefs: {{ toJson $gateway.parentRefs }}
  {{- with $gateway.grpcRoute.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - backendRefs:
        - {name: {{ $name }}, port: 50051}
{{- end }}
{{- if $gateway.httpRoute.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "ropewalk.metadata" (dict "root" .) | nindent 2 }}
spec:
  parentRefs: {{ toJson $gateway.parentRefs }}
  {{- with $gateway.httpRoute.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    # Metrics and probes need no key, so they stay inside the cluster.
    - matches:
        - path: {type: PathPrefix, value: /v1}
      # A Gateway's default timeout would cut long streams.
      timeouts: {request: 0s}
      backendRefs:
        {{- if .Values.inferencePool.enabled }}
        - {group: inference.networking.k8s.io, kind: InferencePool, name: {{ $name }}}
        {{- else }}
        - {name: {{ $name }}, port: 8000}
        {{- end }}
{{- end }}
