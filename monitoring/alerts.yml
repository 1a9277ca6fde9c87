# Alert rules for Unless. Every server reports the gauges of its whole namespace, so the rules take
# their maximum and never their sum. Give each deployment its own scrape job to keep them apart.
groups:
  - name: unless
    rules:
      - alert: UnlessShardHeld
        expr: max by (job, unless_namespace) (unless_trouble{unless_cause="lost_records"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A shard of {{ $labels.unless_namespace }} has lost records and is held. See "Lost records" in docs/operations.md.

      - alert: UnlessStorageFull
        expr: max by (job, unless_namespace) (unless_trouble{unless_cause="storage_full"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: New schedules in {{ $labels.unless_namespace }} are refused. Raise the storage limit.

      # Room is kept for the actions already scheduled, so with small payloads schedules are refused
      # from a quarter of the limit on. With large payloads, raise this threshold towards 0.7.
      - alert: UnlessStorageNearlyFull
        expr: max by (job, unless_namespace) (unless_storage_used_bytes / unless_storage_limit_bytes) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Storage of {{ $labels.unless_namespace }} is at {{ $value | humanizePercentage }}, and schedules may be refused from 25%. Raise the limit.

      - alert: UnlessTrouble
        expr: max by (job, unless_namespace, unless_cause) (unless_trouble{unless_cause!~"lost_records|storage_full|configuration|subscription|set_aside|outbox"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The trouble {{ $labels.unless_cause }} goes on in {{ $labels.unless_namespace }}. /healthz has the details.

      - alert: UnlessReloadRefused
        expr: max by (job, instance, unless_namespace) (unless_trouble{unless_cause="configuration"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server {{ $labels.instance }} has refused new settings, and keeps the old ones. Its log and its stats say why.

      # Without this rule, the loss of every server would only end all the other alerts.
      - alert: UnlessNotReporting
        expr: |
          max by (job, unless_namespace) (last_over_time(unless_trouble{unless_cause="broker"}[1d]))
          unless max by (job, unless_namespace) (unless_trouble)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server of {{ $labels.unless_namespace }} can be scraped, so its actions may not be running.

      # The status follows the last seconds. An average keeps one good moment from starting the wait again.
      - alert: UnlessKindFailing
        expr: max by (job, unless_namespace, unless_kind) (avg_over_time(unless_status{unless_status="failing"}[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most attempts of {{ $labels.unless_kind }} fail. The dashboard lists the errors.

      - alert: UnlessKindFallingBehind
        expr: max by (job, unless_namespace, unless_kind) (avg_over_time(unless_status{unless_status="falling_behind"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The backlog of {{ $labels.unless_kind }} is not shrinking. The stats say what would help.

      - alert: UnlessKindStuck
        expr: max by (job, unless_namespace, unless_kind) (avg_over_time(unless_status{unless_status="stuck"}[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An action of {{ $labels.unless_kind }} keeps failing. The dashboard lists the errors.

      - alert: UnlessKindFlooded
        expr: max by (job, unless_namespace, unless_kind) (avg_over_time(unless_status{unless_status="flooded"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One tenant has most of the backlog of {{ $labels.unless_kind }}. The stats name it.

      - alert: UnlessKindLate
        expr: max by (job, unless_namespace, unless_kind) (avg_over_time(unless_status{unless_status="late"}[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The backlog of {{ $labels.unless_kind }} is old. The stats say what would help.

      - alert: UnlessKindHeld
        expr: max by (job, unless_namespace, unless_kind) (avg_over_time(unless_status{unless_status="held"}[5m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Overdue actions of {{ $labels.unless_kind }} cannot start, however many workers it has. The stats say why.

      - alert: UnlessKindHasFailures
        expr: max by (job, unless_namespace, unless_kind) (unless_actions{unless_state=~"failed|compensation_failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Actions of {{ $labels.unless_kind }} have failed for good. Retry or cancel them.

      - alert: UnlessKindSnoozing
        expr: max by (job, unless_namespace, unless_kind) (unless_snooze_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An action of {{ $labels.unless_kind }} has been snoozing for over an hour. Find out what its handler waits for.

      - alert: UnlessKindPaused
        expr: max by (job, unless_namespace, unless_kind) (unless_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The kind {{ $labels.unless_kind }} has been paused for an hour. Resume it if that is not meant.

      # A retired kind has only settled actions, and needs no handler.
      - alert: UnlessKindUnhandled
        expr: |
          max by (job, unless_namespace, unless_kind) (unless_handled) == 0
          and on (job, unless_namespace, unless_kind) (unless_actions{unless_state=~"waiting|retrying"} > 0 or unless_backlog > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No process handles {{ $labels.unless_kind }}, so its actions will not run. Start a worker, or check the kind's name.

      - alert: UnlessSubscriptionBehind
        expr: max by (job, unless_namespace, unless_subscription) (unless_subscription_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The subscription {{ $labels.unless_subscription }} is over five minutes behind. The stats say why.

      # The trouble also tells of a gap, after which a subscription is no longer behind.
      - alert: UnlessSubscriptionTrouble
        expr: max by (job, unless_namespace) (unless_trouble{unless_cause="subscription"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events of {{ $labels.unless_namespace }} are not reaching a subscription's target. The stats say why.

      - alert: UnlessOutboxRowsNotSent
        expr: max by (job, unless_namespace) (unless_trouble{unless_cause="outbox"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The outbox of {{ $labels.unless_namespace }} has rows that are not sent, so a cancel may be missing. The stats say why.

      - alert: UnlessEventsSetAside
        expr: max by (job, unless_namespace) (unless_trouble{unless_cause="set_aside"}) > 0
        labels: {severity: warning}
        annotations:
          summary: A rule of {{ $labels.unless_namespace }} could not use an event, so a cancel may be missing. The stats say why.
