# promtool test rules tests/deploy/alerts_test.yml
rule_files: [../../deploy/helm/ropewalk/files/alerts.yml]

# In each test, "bad" must raise the alert, and "good" comes close and must not.
tests:
  - interval: 1m
    input_series:
      - {series: 'ropewalk_ready{job="bad",instance="a"}', values: 1 1 0x20}
      - {series: 'ropewalk_ready{job="gone",instance="a"}', values: 1 1 stale}
      - {series: 'ropewalk_ready{job="good",instance="a"}', values: 0x20}
      - {series: 'ropewalk_ready{job="good",instance="b"}', values: 1x20}
      - {series: 'up{job="ropewalk",instance="bad"}', values: 1 1 0x20}
      - {series: 'up{job="ropewalk",instance="good"}', values: 1 0 0 0 1x20}
      - {series: 'up{job="other",instance="good"}', values: 0x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}
      - expr: sum by (alertname, job, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="RopewalkNoReplicaReady",job="bad"}', value: 1}
          - {labels: '{alertname="RopewalkNoReplicaReady",job="gone"}', value: 1}
          - {labels: '{alertname="RopewalkReplicaDown",job="ropewalk",instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'ropewalk_requests_total{job="bad",outcome="ok"}', values: 0+100x30}
      - {series: 'ropewalk_requests_total{job="bad",outcome="internal"}', values: 0+1x30}
      - {series: 'ropewalk_requests_total{job="bad",outcome="resource_exhausted"}', values: 0+6x30}
      - {series: 'ropewalk_requests_total{job="good",outcome="ok"}', values: 0+100x30}
      - {series: 'ropewalk_requests_total{job="good",outcome="internal"}', values: 0x15 1x15}
      - {series: 'ropewalk_requests_total{job="good",outcome="invalid_argument"}', values: 0+9x30}
      - {series: 'ropewalk_requests_total{job="good",outcome="resource_exhausted"}', values: 0+5x30}
      - {series: 'ropewalk_time_to_first_token_seconds_bucket{job="bad",le="10"}', values: 0+94x30}
      - {series: 'ropewalk_time_to_first_token_seconds_bucket{job="bad",le="30"}', values: 0+100x30}
      - {series: 'ropewalk_time_to_first_token_seconds_bucket{job="bad",le="+Inf"}', values: 0+100x30}
      - {series: 'ropewalk_time_to_first_token_seconds_bucket{job="good",le="10"}', values: 0+96x30}
      - {series: 'ropewalk_time_to_first_token_seconds_bucket{job="good",le="30"}', values: 0+100x30}
      - {series: 'ropewalk_time_to_first_token_seconds_bucket{job="good",le="+Inf"}', values: 0+100x30}
      - {series: 'ropewalk_preemptions_total{job="bad"}', values: 0+7x30}
      - {series: 'ropewalk_preemptions_total{job="good"}', values: 0+5x30}
      - {series: 'ropewalk_tensor_bytes{job="bad",device="cpu:0"}', values: 91x30}
      - {series: 'ropewalk_tensor_quota_bytes{job="bad",device="cpu:0"}', values: 100x30}
      - {series: 'ropewalk_tensor_bytes{job="good",device="cpu:0"}', values: 89x30}
      - {series: 'ropewalk_tensor_quota_bytes{job="good",device="cpu:0"}', values: 100x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: sum by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RopewalkInternalErrors",job="bad"}', value: 1}
          - {labels: '{alertname="RopewalkRefusingRequests",job="bad"}', value: 1}
          - {labels: '{alertname="RopewalkSlowFirstToken",job="bad"}', value: 1}
          - {labels: '{alertname="RopewalkKvCacheThrashing",job="bad"}', value: 1}
          - {labels: '{alertname="RopewalkTensorMemoryFull",job="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'ropewalk_model_loads_total{instance="bad",outcome="failed"}', values: 0x60 1x20}
      - {series: 'ropewalk_model_loads_total{instance="good",outcome="failed"}', values: 0 1x80}
      - {series: 'ropewalk_model_loads_total{instance="good",outcome="ok"}', values: 0+1x80}
      - series: ropewalk_credential_reloads_total{instance="bad",what="tls",outcome="failed"}
        values: 0x60 1x20
      - series: ropewalk_credential_reloads_total{instance="good",what="tls",outcome="ok"}
        values: 0x60 1x20
      - {series: 'ropewalk_tls_certificate_expiry_timestamp_seconds{instance="bad"}', values: 600000x80}
      - {series: 'ropewalk_tls_certificate_expiry_timestamp_seconds{instance="good"}', values: 700000x80}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="RopewalkModelLoadFailed",instance="bad"}', value: 1}
          - {labels: '{alertname="RopewalkCredentialsRejected",instance="bad"}', value: 1}
          - {labels: '{alertname="RopewalkCertificateExpiring",instance="bad"}', value: 1}
    alert_rule_test:
      - alertname: RopewalkCredentialsRejected
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, what: tls, outcome: failed}
            exp_annotations:
              summary: bad could not reload its tls files.
              advice: The old ones still serve. Fix the files before a restart, which would fail.
