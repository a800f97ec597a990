# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s
tests:
  - name: each rule is quiet for two minutes, and fires once its fault begins
    interval: 15s
    input_series:
      - {series: 'up{job="broomd"}', values: 1x8 0x16}
      - {series: broomd_ready, values: 1x8 0x16}
      - {series: broomd_lines_missing_total, values: 7x8 8+1x16}
      - {series: 'broomd_messages_rejected_total{reason="late"}', values: 0x8 1+1x16}
      - {series: 'broomd_queue_bytes{queue="spool"}', values: 0x8 5e8x16}
      - {series: 'broomd_queue_bytes{queue="memory"}', values: 5e8x25}
      - {series: broomd_recording, values: 1x25}
      - {series: broomd_recorded_bytes_total, values: 0+1000x25}
      - {series: broomd_recording_left_seconds, values: 7200x8 900x16}
      - {series: 'broomd_alarm_active{code="no_reflectance"}', values: 0x8 1x16}
      - {series: 'broomd_alarm_active{code="input_drift"}', values: 0x8 1x16}
      - {series: broomd_target_visible, values: 1x8 0x16}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="BroomdDown"}', value: 1}
          - {labels: '{alertname="BroomdNotReady"}', value: 1}
          - {labels: '{alertname="BroomdLosingLines"}', value: 1}
          - {labels: '{alertname="BroomdRefusingMessages"}', value: 1}
          - {labels: '{alertname="BroomdFallingBehind"}', value: 1}
          - {labels: '{alertname="BroomdRecordingRunningOut"}', value: 1}
          - {labels: '{alertname="BroomdLosingData"}', value: 1}
          - {labels: '{alertname="BroomdAlarm"}', value: 1}
          - {labels: '{alertname="BroomdTooMurky"}', value: 1}
  - name: a nearly full disk is no alert while nothing is written
    interval: 15s
    input_series:
      - {series: broomd_recording, values: 1x12}
      - {series: broomd_recorded_bytes_total, values: 5000x12}
      - {series: broomd_recording_left_seconds, values: 900x12}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 3m, exp_samples: []}
