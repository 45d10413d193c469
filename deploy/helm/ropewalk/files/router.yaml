apiVersion: llm-d.ai/v1alpha1
kind: EndpointPickerConfig
plugins:
  - type: metrics-data-source
    parameters:
      scheme: {{ if .Values.secrets.tls }}https{{ else }}http{{ end }}
  - type: core-metrics-extractor
    parameters:
      engineConfigs:
        - name: ropewalk
          queuedRequestsSpec: ropewalk_sequences_waiting
          runningRequestsSpec: ropewalk_sequences_running
          kvUsageSpec: ropewalk_kv_cache_usage_ratio
  - type: prefix-cache-scorer
  - type: queue-scorer
  - type: kv-cache-utilization-scorer
schedulingProfiles:
  - name: default
    plugins:
      - {pluginRef: prefix-cache-scorer, weight: 3}
      - {pluginRef: queue-scorer, weight: 2}
      - {pluginRef: kv-cache-utilization-scorer, weight: 2}
