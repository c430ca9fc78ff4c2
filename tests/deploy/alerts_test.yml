# For `promtool test rules`. Each alert fires for the server "bad", and none for "good".
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="orrery",instance="good"}', values: 1+0x60 0 1+0x20}
      - {series: 'up{job="orrery",instance="bad"}', values: 1+0x60 0+0x20}
      - {series: 'orrery_jobs_recovered_total{instance="good"}', values: 1+0x80}
      - {series: 'orrery_jobs_recovered_total{instance="bad"}', values: 0+0x60 2+0x20}
      - {series: 'orrery_store_free_bytes{instance="good"}', values: 2e9+0x80}
      - {series: 'orrery_store_free_bytes{instance="bad"}', values: 5e8+0x80}
      - {series: 'orrery_jobs_displaced_total{instance="good"}', values: 50+0x40 53+0x40}
      - {series: 'orrery_jobs_displaced_total{instance="bad"}', values: 0+1x80}
      - {series: 'orrery_rpcs_total{instance="good",code="OK"}', values: 0+1000x80}
      - {series: 'orrery_rpcs_total{instance="good",code="INTERNAL"}', values: 0+1x80}
      - {series: 'orrery_rpcs_total{instance="good",code="NOT_FOUND"}', values: 0+500x80}
      - {series: 'orrery_rpcs_total{instance="good",code="RESOURCE_EXHAUSTED"}', values: 0+0x60 9+0x20}
      - {series: 'orrery_rpcs_total{instance="bad",code="OK"}', values: 0+1000x80}
      - {series: 'orrery_rpcs_total{instance="bad",code="INTERNAL"}', values: 0+20x80}
      - {series: 'orrery_rpcs_total{instance="bad",code="RESOURCE_EXHAUSTED"}', values: 0+1x80}
      - {series: 'orrery_jobs_ended_total{instance="good",state="succeeded"}', values: 0+3x80}
      - {series: 'orrery_jobs_ended_total{instance="good",state="failed"}', values: 0+1x80}
      - {series: 'orrery_jobs_ended_total{instance="bad",state="succeeded"}', values: 0+1x80}
      - {series: 'orrery_jobs_ended_total{instance="bad",state="failed"}', values: 0+2x80}
      - {series: 'orrery_jobs{instance="good",state="queued"}', values: 0+0x30 5+0x50}
      - {series: 'orrery_jobs{instance="good",state="running"}', values: 2+0x80}
      - {series: 'orrery_jobs{instance="bad",state="queued"}', values: 5+0x80}
      - {series: 'orrery_rpc_seconds_bucket{instance="good",method="GetEmbeddings",le="1"}', values: 0+100x80}
      - {series: 'orrery_rpc_seconds_bucket{instance="good",method="GetEmbeddings",le="+Inf"}', values: 0+100x80}
      - {series: 'orrery_rpc_seconds_bucket{instance="bad",method="GetEmbeddings",le="1"}', values: 0+90x80}
      - {series: 'orrery_rpc_seconds_bucket{instance="bad",method="GetEmbeddings",le="3"}', values: 0+100x80}
      - {series: 'orrery_rpc_seconds_bucket{instance="bad",method="GetEmbeddings",le="+Inf"}', values: 0+100x80}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="OrreryDown",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryCrashed",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryDiskLow",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryShortOfMemory",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryServerErrors",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryJobsFail",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryRefusesWork",instance="bad"}', value: 1}
          - {labels: '{alertname="OrreryBacklog",instance="bad"}', value: 1}
          - {labels: '{alertname="OrrerySlowLookups",instance="bad"}', value: 1}
