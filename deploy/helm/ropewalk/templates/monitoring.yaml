{{- $monitoring := .Values.monitoring }}
{{- $metadata := include "ropewalk.metadata" (dict "root" . "labels" $monitoring.labels) }}
{{- if $monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ropewalk.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - {port: status, path: /metrics, interval: {{ $monitoring.serviceMonitor.interval | quote }}}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $labels := merge (dict) $monitoring.labels (dict "grafana_dashboard" "1") }}
  {{- include "ropewalk.metadata" (dict "root" . "suffix" "-dashboard" "labels" $labels) | nindent 2 }}
data:
  ropewalk.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
