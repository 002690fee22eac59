# Example Prometheus rules, for `livefit web`, which exports the streams that have limits.
# Name this file under `rule_files` in prometheus.yml.
groups:
  - name: livefit
    rules:
      # Without the exporter, every other rule goes silent. Its target is known by what it served
      # in the last week, so the job may have any name. absent() covers one that is not scraped.
      - alert: LivefitWebDown
        expr: >-
          (up == 0 and on (job, instance) max_over_time(livefit_up[7d]))
          or on () absent(livefit_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "`livefit web` is down or not scraped, so no livefit alert can fire."

      - alert: LivefitDown
        expr: livefit_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The livefit daemon does not answer.

      # Such as for a full disk, full memory or a slow clock.
      - alert: LivefitCannotWrite
        expr: livefit_healthy == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The livefit daemon is turning samples or clients away; `livefit status` says why.

      - alert: LivefitMemoryHigh
        expr: livefit_memory_bytes / livefit_memory_limit_bytes > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The livefit daemon's streams take {{ $value | humanizePercentage }} of its memory_limit.

      # The states of `livefit check`. The waits let a brief excursion pass.
      - alert: LivefitStreamCritical
        expr: livefit_stream_state{state="critical"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.stream }} is critical; `livefit check` says why."

      - alert: LivefitStreamWarning
        expr: livefit_stream_state{state="warning"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} has a warning; `livefit check` says why."

      - alert: LivefitStreamUnknown
        expr: livefit_stream_state{state="unknown"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} cannot be judged; `livefit check` says why."

      # For the levels of `livefit web --crossing 'tank/*<10'`.
      # 0 means reached or overdue. A stream with too few readings to judge has no series.
      - alert: LivefitCrossingSoon
        expr: livefit_stream_crossing_seconds < 6 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }} reaches {{ $labels.level }} in {{ $value | humanizeDuration }}.

      # One age for all. Delete this rule if your streams have the setting `stale`.
      - alert: LivefitStreamSilent
        expr: livefit_stream_age_seconds > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} has sent nothing for {{ $value | humanizeDuration }}."
