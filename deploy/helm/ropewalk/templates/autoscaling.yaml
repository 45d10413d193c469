{{- define "ropewalk.scalingBehavior" -}}
# A new pod is slow to start and has a cold prefix cache, so pods are given up slowly.
scaleDown:
  stabilizationWindowSeconds: {{ .scaleDownSeconds }}
  policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
{{- $name := include "ropewalk.name" . }}
{{- with .Values.autoscaling }}{{ if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
{{- if eq .kind "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "ropewalk.metadata" (dict "root" $) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: ropewalk_sequences_waiting}
        target: {type: AverageValue, averageValue: {{ .waitingSequences | quote }}}
    - type: Pods
      pods:
        metric: {name: ropewalk_kv_cache_usage_ratio}
        target: {type: AverageValue, averageValue: {{ mul .kvCachePercent 10 }}m}
  behavior:
    {{- include "ropewalk.scalingBehavior" . | nindent 4 }}
{{- else }}
{{- $url := required "autoscaling.kind keda needs autoscaling.prometheusUrl" .prometheusUrl }}
{{- $pods := printf "{namespace=%q,job=\"%s-headless\"}" $.Release.Namespace $name }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "ropewalk.metadata" (dict "root" $) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  # KEDA divides each sum by the number of pods.
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ $url | quote }}
        query: 'sum(avg_over_time(ropewalk_sequences_waiting{{ $pods }}[1m]))'
        threshold: {{ .waitingSequences | quote }}
    - type: prometheus
      metadata:
        serverAddress: {{ $url | quote }}
        query: '100 * sum(avg_over_time(ropewalk_kv_cache_usage_ratio{{ $pods }}[1m]))'
        threshold: {{ .kvCachePercent | quote }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        {{- include "ropewalk.scalingBehavior" . | nindent 8 }}
{{- end }}
{{- end }}{{ end }}
