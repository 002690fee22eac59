# For `promtool test rules`.
rule_files:
  - ../../config/alerts.yml
tests:
  - interval: 1m
    input_series:
      - series: livefit_up
        values: 1 0x10
      - series: livefit_healthy
        values: 1 0x10
      - series: livefit_memory_bytes{instance="tight"}
        values: 850x10
      - series: livefit_memory_limit_bytes{instance="tight"}
        values: 1000x10
      - series: livefit_memory_bytes{instance="roomy"}
        values: 1580x10
      - series: livefit_memory_limit_bytes{instance="roomy"}
        values: 2000x10
      - series: livefit_stream_crossing_seconds{stream="tank/a", level="10"}
        values: 7200x10
      - series: livefit_stream_crossing_seconds{stream="tank/b", level="10"}
        values: 90000x10
      - series: livefit_stream_age_seconds{stream="tank/a"}
        values: 5x10
      - series: livefit_stream_age_seconds{stream="tank/b"}
        values: 600+60x10
    alert_rule_test:
      - alertname: LivefitDown
        eval_time: 2m
      - alertname: LivefitDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The livefit daemon does not answer.}
      - alertname: LivefitCannotWrite
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: >-
                The livefit daemon is turning samples or clients away; `livefit status` says why.
      - alertname: LivefitMemoryHigh
        eval_time: 4m
      - alertname: LivefitMemoryHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: tight}
            exp_annotations:
              summary: The livefit daemon's streams take 85% of its memory_limit.
      - alertname: LivefitCrossingSoon
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, stream: tank/a, level: "10"}
            exp_annotations: {summary: tank/a reaches 10 in 2h 0m 0s.}
      - alertname: LivefitStreamSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, stream: tank/b}
            exp_annotations: {summary: tank/b has sent nothing for 20m 0s.}
