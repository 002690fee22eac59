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

  - name: states
    interval: 1m
    input_series:
      - {series: 'livefit_stream_state{stream="leak", state="warning"}', values: 1x9 0x10}
      - {series: 'livefit_stream_state{stream="leak", state="critical"}', values: 0x9 1x10}
      - {series: 'livefit_stream_state{stream="new", state="unknown"}', values: 1x20}
      - {series: 'livefit_stream_state{stream="fine", state="ok"}', values: 1x20}
      - {series: 'livefit_stream_state{stream="fine", state="critical"}', values: 0x20}
    alert_rule_test:
      - {alertname: LivefitStreamCritical, eval_time: 8m}
      - {alertname: LivefitStreamUnknown, eval_time: 8m}
      - {alertname: LivefitStreamWarning, eval_time: 12m}
      - alertname: LivefitStreamWarning
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, stream: leak, state: warning}
            exp_annotations: {summary: leak has a warning; `livefit check` says why.}
      - alertname: LivefitStreamCritical
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, stream: leak, state: critical}
            exp_annotations: {summary: leak is critical; `livefit check` says why.}
      - alertname: LivefitStreamUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, stream: new, state: unknown}
            exp_annotations: {summary: new cannot be judged; `livefit check` says why.}

  - name: one of two exporters dies, and then the other is no longer scraped
    interval: 1m
    input_series:
      - {series: 'up{job="plant", instance="a"}', values: 1x4 0x15 stale}
      - {series: 'livefit_up{job="plant", instance="a"}', values: 0x4 stale}
      - {series: 'up{job="plant", instance="b"}', values: 1x20 stale}
      - {series: 'livefit_up{job="plant", instance="b"}', values: 1x20 stale}
      - {series: 'up{job="another", instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: LivefitWebDown, eval_time: 4m}
      - alertname: LivefitWebDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: plant, instance: a}
            exp_annotations: &web_down
              summary: "`livefit web` is down or not scraped, so no livefit alert can fire."
      - alertname: LivefitWebDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *web_down
