groups:
  - name: lookonce
    rules:
      - alert: LookonceDown
        # A target that has vanished from DNS has no `up` at all. It is missed for a day.
        expr: >-
          up{job="lookonce"} == 0
          or group by (job, dns_name) (last_over_time(up{job="lookonce", dns_name!=""}[1d]))
            unless on (job, dns_name) up
          or on (job) absent(up{job="lookonce"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.dns_name $labels.instance $labels.job }} does not answer"

      - alert: LookonceEngineFailing
        expr: increase(lookonce_engine_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The backend of {{ $labels.instance }} has failed a batch; see its log"

      - alert: LookonceRefusing
        expr: >-
          sum by (instance) (rate(lookonce_requests_total{status=~"5..", route!~"/cameras.*"}[5m]))
          / sum by (instance) (rate(lookonce_requests_total{route!~"/healthz|/readyz|/metrics|/cameras.*"}[5m]))
          > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns away more than 5% of its requests"

      - alert: LookonceSlow
        expr: >-
          histogram_quantile(0.95,
            sum by (instance, le) (rate(lookonce_stage_seconds_bucket{stage="total"}[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One image in twenty takes over half a second on {{ $labels.instance }}"

      - alert: LookonceGpuMemoryFull
        expr: lookonce_gpu_memory_used_bytes / lookonce_gpu_memory_total_bytes > 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is nearly out of memory"

      - alert: LookonceMetricsWithheld
        expr: lookonce_metrics_withheld == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus lacks the API key of {{ $labels.instance }}, so no camera's alert can fire"

      - alert: LookonceCameraDown
        expr: lookonce_camera_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} is down; /cameras says why"

      - alert: LookonceCameraLagging
        expr: lookonce_camera_lag_seconds > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} is over a second behind; the server is too busy"

      - alert: LookonceCameraSlow
        expr: avg_over_time(lookonce_camera_slow[5m]) > 0.2
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} gets too few looks, and may miss crossings"

      - alert: LookonceEventsUndelivered
        expr: increase(lookonce_camera_undelivered_events_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of camera {{ $labels.camera }} did not reach the {{ $labels.receiver }}"

      - alert: LookonceStoreFailing
        expr: lookonce_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save its events; check its disk and its log"

      - alert: LookonceReceiverLagging
        expr: lookonce_receiver_lag_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.receiver }} of {{ $labels.instance }} is over 10 minutes behind"
