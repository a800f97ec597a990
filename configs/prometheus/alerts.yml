groups:
  - name: broomd
    rules:
      - alert: BroomdDown
        expr: up{job="broomd"} == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "The daemon does not answer."}
      - alert: BroomdNotReady
        expr: broomd_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A stage is stuck, or reading is paused. /readyz says which."}
      - alert: BroomdLosingLines
        expr: increase(broomd_lines_missing_total[1m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Lines did not come, or could not be corrected."}
      - alert: BroomdRefusingMessages
        expr: increase(broomd_messages_rejected_total[1m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A sender's messages are refused: {{ $labels.reason }}."}
      - alert: BroomdFallingBehind
        expr: broomd_queue_bytes{queue="spool"} > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Cubes are waiting on disk."}
      - alert: BroomdRecordingRunningOut
        expr: broomd_recording_left_seconds < 1800 and broomd_recording == 1 and rate(broomd_recorded_bytes_total[1m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Less than half an hour of recording is left."}
      - alert: BroomdLosingData
        expr: broomd_alarm_active{code=~"no_reflectance|recording_failed|state_unwritable|scan_interrupted"} == 1
        labels: {severity: critical}
        annotations: {summary: "Alarm {{ $labels.code }}. `broomd ctl status` has its cause."}
      - alert: BroomdAlarm
        expr: broomd_alarm_active{code!~"no_reflectance|recording_failed|state_unwritable|scan_interrupted|lines_missing|message_rejected|recording_low"} == 1
        labels: {severity: warning}
        annotations: {summary: "Alarm {{ $labels.code }}. `broomd ctl status` has its cause."}
      - alert: BroomdTooMurky
        expr: broomd_target_visible == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The water is too murky to see the target, so an empty map proves nothing."}
