# Alert rules for Prometheus. Give each holdpoint job a scrape job of its own, whose name starts with "holdpoint".
groups:
  - name: holdpoint
    rules:
      - alert: HoldpointDown
        expr: up{job=~"holdpoint.*"} == 0 or absent(up{job=~"holdpoint.*"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A process of a holdpoint job does not answer"
          runbook: runbooks.md#holdpointdown
      - alert: HoldpointNotRunning
        expr: max by (job, job_name) (holdpoint_phase{phase=~"starting|restarting|failed"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has failed, or does not get started"
          runbook: runbooks.md#holdpointnotrunning
      - alert: HoldpointProcessMissing
        expr: max by (job, job_name) (holdpoint_job_processes_missing) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} waits for one of its processes"
          runbook: runbooks.md#holdpointprocessmissing
      - alert: HoldpointRestartingOften
        expr: max by (job, job_name) (increase(holdpoint_restarts_total[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} keeps restarting"
          runbook: runbooks.md#holdpointrestartingoften
      - alert: HoldpointCheckpointsFailing
        expr: max by (job, job_name) (holdpoint_checkpoints_failed_in_a_row) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The checkpoints of {{ $labels.job }} fail, so no output appears"
          runbook: runbooks.md#holdpointcheckpointsfailing
      - alert: HoldpointCheckpointOverdue
        expr: max by (job, job_name) (holdpoint_checkpoint_overdue) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A checkpoint of {{ $labels.job }} is overdue, so no output appears"
          runbook: runbooks.md#holdpointcheckpointoverdue
      - alert: HoldpointWatermarkStalled
        expr: max by (job, job_name, step) (holdpoint_watermark_stalled_seconds and ignoring (step) holdpoint_running == 1) > 900
        labels: { severity: warning }
        annotations:
          summary: "Event time in {{ $labels.job }} has stood still for {{ $value | humanizeDuration }}, so no window closes"
          runbook: runbooks.md#holdpointwatermarkstalled
      - alert: HoldpointManyLateRecords
        expr: max by (job, job_name) (increase(holdpoint_job_records_late_total[15m]) / increase(holdpoint_job_records_read_total[15m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.job }} come too late"
          runbook: runbooks.md#holdpointmanylaterecords
      - alert: HoldpointRejectedRecords
        expr: max by (job, job_name) (increase(holdpoint_job_records_rejected_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} sets records aside that it cannot read"
          runbook: runbooks.md#holdpointrejectedrecords
      - alert: HoldpointBackpressured
        expr: max by (job, job_name, step) (rate(holdpoint_step_backpressured_seconds_total[5m]) / ignoring (step) group_left holdpoint_workers) > 0.8
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Step {{ $labels.step }} of {{ $labels.job }} mostly waits for a later one"
          runbook: runbooks.md#holdpointbackpressured
      - alert: HoldpointDeletesFailing
        expr: max by (job, job_name) (increase(holdpoint_cleaner_failures_total[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} cannot delete old checkpoint files"
          runbook: runbooks.md#holdpointdeletesfailing
