groups:
  - name: ropewalk
    rules:
      - alert: RopewalkNoReplicaReady
        # The first half still names a job whose pods have all gone.
        expr: |
          group by (namespace, job) (max_over_time(ropewalk_ready[30m]))
            unless group by (namespace, job) (ropewalk_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} takes requests.
          advice: Read a replica's log for a failed download or load, or a model that does not fit.

      - alert: RopewalkReplicaDown
        expr: up{job=~".*ropewalk.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          advice: See whether it was killed for memory, and whether its port can be reached.

      - alert: RopewalkInternalErrors
        expr: sum by (namespace, job) (rate(ropewalk_requests_total{outcome="internal"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} keeps failing calls with internal errors."
          advice: Search the log for level error; suspect the GPU or the model's weights.

      - alert: RopewalkRefusingRequests
        expr: |
          sum by (namespace, job) (rate(ropewalk_requests_total{outcome="resource_exhausted"}[5m]))
            / sum by (namespace, job) (rate(ropewalk_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refuses over 5% of calls for lack of room."
          advice: Add replicas. Raise --max-queue or --max-streams only if the load comes in bursts.

      - alert: RopewalkSlowFirstToken
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, le)
            (rate(ropewalk_time_to_first_token_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests to {{ $labels.job }} wait 10 s for a first token.
          advice: If queue time is most of it, add replicas; otherwise raise --stream-step-ms.

      - alert: RopewalkKvCacheThrashing
        expr: rate(ropewalk_preemptions_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps taking KV pages from running sequences."
          advice: Raise --kv-cache-size, use --kv-type q8_0, or lower --max-sequences.

      - alert: RopewalkTensorMemoryFull
        expr: ropewalk_tensor_bytes / ropewalk_tensor_quota_bytes > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tensors fill over 90% of their quota on {{ $labels.instance }}.
          advice: Have clients free their tensors, shorten --tensor-lease, or raise --tensor-memory.

      - alert: RopewalkModelLoadFailed
        expr: increase(ropewalk_model_loads_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A model failed to load on {{ $labels.instance }}.
          advice: The log names the cause. A model that it was to replace is still served.

      - alert: RopewalkCredentialsRejected
        expr: increase(ropewalk_credential_reloads_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload its {{ $labels.what }} files."
          advice: The old ones still serve. Fix the files before a restart, which would fail.

      - alert: RopewalkCertificateExpiring
        expr: ropewalk_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} expires within a week.
          advice: Replace the files; the server picks them up with no restart.
