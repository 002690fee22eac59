# Example Prometheus rules, for a server such as
#   livefit web --metrics 'oven/*' --crossing 'tank/*<10'
# Name this file under `rule_files` in prometheus.yml.
groups:
  - name: livefit
    rules:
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

      # 0 means reached or overdue. A stream with too few readings to judge has no series.
      - alert: LivefitCrossingSoon
        expr: livefit_stream_crossing_seconds < 6 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }} reaches {{ $labels.level }} in {{ $value | humanizeDuration }}.

      - alert: LivefitStreamSilent
        expr: livefit_stream_age_seconds > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} has sent nothing for {{ $value | humanizeDuration }}."
