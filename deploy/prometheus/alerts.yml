groups:
  - name: orrery
    rules:
      - alert: OrreryDown
        expr: up{job="orrery"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: OrreryCrashed
        expr: orrery_jobs_recovered_total > 0 unless orrery_jobs_recovered_total offset 30m == orrery_jobs_recovered_total
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} died while jobs ran; its log names them"}

      - alert: OrreryDiskLow
        expr: orrery_store_free_bytes < 2^30
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B left for its store"}

      - alert: OrreryShortOfMemory
        expr: increase(orrery_jobs_displaced_total[1h]) > 10
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps restarting jobs for lack of memory"}

      - alert: OrreryServerErrors
        expr: |
          sum by (instance) (rate(orrery_rpcs_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
            / sum by (instance) (rate(orrery_rpcs_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} fails over 1% of its calls by its own fault"}

      - alert: OrreryJobsFail
        expr: |
          sum by (instance) (increase(orrery_jobs_ended_total{state="failed"}[30m])) >= 5
            and sum by (instance) (increase(orrery_jobs_ended_total{state="failed"}[30m]))
              > sum by (instance) (increase(orrery_jobs_ended_total[30m])) / 2
        labels: {severity: warning}
        annotations: {summary: "most jobs on {{ $labels.instance }} fail; `orrery jobs list --state failed` shows them"}

      - alert: OrreryRefusesWork
        expr: sum by (instance) (rate(orrery_rpcs_total{code="RESOURCE_EXHAUSTED"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps refusing calls that are past a limit"}

      - alert: OrreryBacklog
        expr: orrery_jobs{state="queued"} > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has had jobs waiting for an hour"}

      - alert: OrrerySlowLookups
        expr: histogram_quantile(0.99, rate(orrery_rpc_seconds_bucket{method="GetEmbeddings"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} takes over a second for 1% of its look-ups"}
