# For `promtool test rules`. In each case all is well for half an hour, but for a blip, and then it is not.
rule_files: [../../../docs/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="holdpoint"}', values: 1x30 0x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointDown",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointDown",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_phase{job="holdpoint",job_name="totals",phase="restarting"}', values: 0x30 1x30 }
      - { series: 'holdpoint_phase{job="holdpoint",job_name="totals",phase="running"}', values: 1x30 0x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointNotRunning",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointNotRunning",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_job_processes_missing{job="holdpoint",job_name="totals"}', values: 0x20 1 0x9 1x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointProcessMissing",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointProcessMissing",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_restarts_total{job="holdpoint",job_name="totals"}', values: 0x10 1x20 2+1x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointRestartingOften",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointRestartingOften",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_checkpoints_failed_in_a_row{job="holdpoint",job_name="totals"}', values: 0x20 1 0x9 1+5x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointCheckpointsFailing",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointCheckpointsFailing",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_checkpoint_overdue{job="holdpoint",job_name="totals"}', values: 0x20 1 0x9 1x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointCheckpointOverdue",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointCheckpointOverdue",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_watermark_stalled_seconds{job="holdpoint",job_name="totals",step="input"}', values: 0x30 60+60x30 }
      - { series: 'holdpoint_running{job="holdpoint",job_name="totals"}', values: 1x62 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointWatermarkStalled",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointWatermarkStalled",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_job_records_late_total{job="holdpoint",job_name="totals"}', values: 0+1x30 30+100x30 }
      - { series: 'holdpoint_job_records_read_total{job="holdpoint",job_name="totals"}', values: 0+1000x62 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointManyLateRecords",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointManyLateRecords",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_job_records_rejected_total{job="holdpoint",job_name="totals"}', values: 7x50 8x10 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointRejectedRecords",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointRejectedRecords",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_step_backpressured_seconds_total{job="holdpoint",job_name="totals",step="input"}', values: 0+60x30 1800+110x30 }
      - { series: 'holdpoint_workers{job="holdpoint",job_name="totals"}', values: 2x62 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointBackpressured",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointBackpressured",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
  - interval: 1m
    input_series:
      - { series: 'holdpoint_cleaner_failures_total{job="holdpoint",job_name="totals"}', values: 0x30 1+1x30 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertname="HoldpointDeletesFailing",alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertname="HoldpointDeletesFailing",alertstate="firing"})', eval_time: 60m, exp_samples: [{ labels: '{}', value: 1 }] }
