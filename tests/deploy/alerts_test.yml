rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="lookonce", instance="down"}', values: 0x20}
      - {series: 'up{job="lookonce", instance="well"}', values: 1x20}
      - {series: 'lookonce_engine_failures_total{instance="failing"}', values: 0+1x20}
      - {series: 'lookonce_engine_failures_total{instance="well"}', values: 3x20}
      - {series: 'lookonce_requests_total{instance="busy", route="/detect", status="200"}', values: 0+90x20}
      - {series: 'lookonce_requests_total{instance="busy", route="/detect", status="503"}', values: 0+10x20}
      - {series: 'lookonce_requests_total{instance="well", route="/detect", status="200"}', values: 0+99x20}
      - {series: 'lookonce_requests_total{instance="well", route="/detect", status="503"}', values: 0+1x20}
      - {series: 'lookonce_stage_seconds_bucket{instance="slow", stage="total", le="0.5"}', values: 0+50x20}
      - {series: 'lookonce_stage_seconds_bucket{instance="slow", stage="total", le="1.0"}', values: 0+99x20}
      - {series: 'lookonce_stage_seconds_bucket{instance="slow", stage="total", le="+Inf"}', values: 0+99x20}
      - {series: 'lookonce_gpu_memory_used_bytes{instance="full", gpu="0"}', values: 99x20}
      - {series: 'lookonce_gpu_memory_total_bytes{instance="full", gpu="0"}', values: 100x20}
      - {series: 'lookonce_camera_up{instance="blind", camera="door"}', values: 0x20}
      - {series: 'lookonce_camera_up{instance="well", camera="door"}', values: 1x20}
      - {series: 'lookonce_camera_lag_seconds{instance="late", camera="door"}', values: 2x20}
      - {series: 'lookonce_camera_undelivered_events_total{instance="unheard"}', values: 0+1x20}
      - {series: 'lookonce_metrics_withheld{instance="keyless"}', values: 1x20}
      - {series: 'lookonce_camera_slow{instance="starved"}', values: 1x20}
      - {series: 'lookonce_camera_slow{instance="well"}', values: 0x20}
      - {series: 'lookonce_store_failing{instance="unsaved"}', values: 1x20}
      - {series: 'lookonce_store_failing{instance="well"}', values: 0x20}
      - {series: 'lookonce_receiver_lag_seconds{instance="behind", receiver="mqtt"}', values: 601x20}
      - {series: 'lookonce_receiver_lag_seconds{instance="well", receiver="mqtt"}', values: 599x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="LookonceDown", instance="down"}', value: 1}
          - {labels: '{alertname="LookonceEngineFailing", instance="failing"}', value: 1}
          - {labels: '{alertname="LookonceRefusing", instance="busy"}', value: 1}
          - {labels: '{alertname="LookonceSlow", instance="slow"}', value: 1}
          - {labels: '{alertname="LookonceGpuMemoryFull", instance="full"}', value: 1}
          - {labels: '{alertname="LookonceCameraDown", instance="blind"}', value: 1}
          - {labels: '{alertname="LookonceCameraLagging", instance="late"}', value: 1}
          - {labels: '{alertname="LookonceEventsUndelivered", instance="unheard"}', value: 1}
          - {labels: '{alertname="LookonceMetricsWithheld", instance="keyless"}', value: 1}
          - {labels: '{alertname="LookonceCameraSlow", instance="starved"}', value: 1}
          - {labels: '{alertname="LookonceStoreFailing", instance="unsaved"}', value: 1}
          - {labels: '{alertname="LookonceReceiverLagging", instance="behind"}', value: 1}

  - name: a name that leaves DNS is down, but not one that moves or one that comes back
    interval: 1m
    input_series:
      - {series: 'up{job="lookonce", instance="a", dns_name="gone"}', values: 1x5 stale}
      - {series: 'up{job="lookonce", instance="b", dns_name="moved"}', values: 1x5 stale}
      - {series: 'up{job="lookonce", instance="c", dns_name="moved"}', values: _x6 1x130}
      - {series: 'up{job="lookonce", instance="d", dns_name="back"}', values: 1 stale _ _ 1x130}
    alert_rule_test:
      - {alertname: LookonceDown, eval_time: 5m}
      - &gone
        alertname: LookonceDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: lookonce, dns_name: gone, severity: critical}
            exp_annotations: {summary: gone does not answer}
      - {<<: *gone, eval_time: 2h}

  - name: a job that has no target at all is down
    interval: 1m
    input_series:
      - {series: 'up{job="lookonce", instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: LookonceDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: lookonce, severity: critical}
            exp_annotations: {summary: lookonce does not answer}
