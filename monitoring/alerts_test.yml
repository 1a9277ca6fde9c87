# Run with: promtool test rules alerts_test.yml
# The instances a and b are two servers of one namespace, which must give one alert between them.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a held shard alerts at once, though only one server knows
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="lost_records"}'
        values: 0 0 1 0
      - series: 'unless_trouble{job="j", instance="b", unless_namespace="n", unless_cause="lost_records"}'
        values: 0x3
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="broker"}'
        values: 1x3
    alert_rule_test:
      - {eval_time: 1m, alertname: UnlessShardHeld, exp_alerts: []}
      - eval_time: 2m
        alertname: UnlessShardHeld
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: A shard of n has lost records and is held. See "Lost records" in docs/operations.md.
      - {eval_time: 3m, alertname: UnlessShardHeld, exp_alerts: []}

  - name: storage is full
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="storage_full"}'
        values: 0 1 1 0
      - series: 'unless_trouble{job="j", instance="b", unless_namespace="n", unless_cause="storage_full"}'
        values: 0 1 1 0
    alert_rule_test:
      - {eval_time: 1m, alertname: UnlessStorageFull, exp_alerts: []}
      - eval_time: 2m
        alertname: UnlessStorageFull
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: New schedules in n are refused. Raise the storage limit.
      - {eval_time: 3m, alertname: UnlessStorageFull, exp_alerts: []}

  - name: two servers do not double the storage in use
    interval: 1m
    input_series:
      - series: 'unless_storage_used_bytes{job="j", instance="a", unless_namespace="n"}'
        values: 15x14 22x15
      - series: 'unless_storage_limit_bytes{job="j", instance="a", unless_namespace="n"}'
        values: 100x30
      - series: 'unless_storage_used_bytes{job="j", instance="b", unless_namespace="n"}'
        values: 15x14 22x15
      - series: 'unless_storage_limit_bytes{job="j", instance="b", unless_namespace="n"}'
        values: 100x30
    alert_rule_test:
      - {eval_time: 14m, alertname: UnlessStorageNearlyFull, exp_alerts: []}
      - {eval_time: 24m, alertname: UnlessStorageNearlyFull, exp_alerts: []}
      - eval_time: 25m
        alertname: UnlessStorageNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: Storage of n is at 22%, and schedules may be refused from 25%. Raise the limit.

  - name: other troubles alert once they last
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="writes"}'
        values: 1 0 1x5
      - series: 'unless_trouble{job="j", instance="b", unless_namespace="n", unless_cause="writes"}'
        values: 1 0 1x5
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="lost_records"}'
        values: 1x7
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="storage_full"}'
        values: 1x7
    alert_rule_test:
      - {eval_time: 3m, alertname: UnlessTrouble, exp_alerts: []}
      - eval_time: 4m
        alertname: UnlessTrouble
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n', unless_cause: writes}
            exp_annotations:
              summary: The trouble writes goes on in n. /healthz has the details.

  - name: a refused reload is a warning that names its server
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="configuration"}'
        values: 1x7
      - series: 'unless_trouble{job="j", instance="b", unless_namespace="n", unless_cause="configuration"}'
        values: 0x7
    alert_rule_test:
      - {eval_time: 4m, alertname: UnlessReloadRefused, exp_alerts: []}
      - {eval_time: 5m, alertname: UnlessTrouble, exp_alerts: []}
      - eval_time: 5m
        alertname: UnlessReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: a, unless_namespace: 'n'}
            exp_annotations:
              summary: The server a has refused new settings, and keeps the old ones. Its log and its stats say why.

  - name: one server may go, but not all
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="broker"}'
        values: 0 stale
      - series: 'unless_trouble{job="j", instance="b", unless_namespace="n", unless_cause="broker"}'
        values: 0x9 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: UnlessNotReporting, exp_alerts: []}
      - {eval_time: 11m, alertname: UnlessNotReporting, exp_alerts: []}
      - eval_time: 12m
        alertname: UnlessNotReporting
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: No server of n can be scraped, so its actions may not be running.
      - eval_time: 60m
        alertname: UnlessNotReporting
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: No server of n can be scraped, so its actions may not be running.

  - name: a kind fails, with one good moment
    interval: 1m
    input_series:
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_status="failing"}'
        values: 1 1 1 0 1x5 0x10
      - series: 'unless_status{job="j", instance="b", unless_namespace="n", unless_kind="k", unless_status="failing"}'
        values: 1 1 1 0 1x5 0x10
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="brief", unless_status="failing"}'
        values: 0 1 0x15
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="fine", unless_status="ok"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 4m, alertname: UnlessKindFailing, exp_alerts: []}
      - eval_time: 6m
        alertname: UnlessKindFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: Most attempts of k fail. The dashboard lists the errors.
      - {eval_time: 15m, alertname: UnlessKindFailing, exp_alerts: []}

  - name: a kind falls behind, and another drains
    interval: 1m
    input_series:
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_status="falling_behind"}'
        values: 1x5 0 1x5 0x10
      - series: 'unless_status{job="j", instance="b", unless_namespace="n", unless_kind="k", unless_status="falling_behind"}'
        values: 1x5 0 1x5 0x10
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="other", unless_status="draining"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: UnlessKindFallingBehind, exp_alerts: []}
      - eval_time: 11m
        alertname: UnlessKindFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: The backlog of k is not shrinking. The stats say what would help.
      - {eval_time: 20m, alertname: UnlessKindFallingBehind, exp_alerts: []}

  - name: a kind is stuck, and another drains at its rate
    interval: 1m
    input_series:
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_status="stuck"}'
        values: 1x6 0x10
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="other", unless_status="draining"}'
        values: 1x15
    alert_rule_test:
      - {eval_time: 4m, alertname: UnlessKindStuck, exp_alerts: []}
      - eval_time: 6m
        alertname: UnlessKindStuck
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: An action of k keeps failing. The dashboard lists the errors.
      - {eval_time: 13m, alertname: UnlessKindStuck, exp_alerts: []}

  - name: a kind is flooded, and another drains at its rate
    interval: 1m
    input_series:
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_status="flooded"}'
        values: 1x11 0x10
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="other", unless_status="draining"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: UnlessKindFlooded, exp_alerts: []}
      - eval_time: 11m
        alertname: UnlessKindFlooded
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: One tenant has most of the backlog of k. The stats name it.
      - {eval_time: 18m, alertname: UnlessKindFlooded, exp_alerts: []}

  - name: a kind is late, and another drains at its rate
    interval: 1m
    input_series:
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_status="late"}'
        values: 1x6 0x10
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="other", unless_status="draining"}'
        values: 1x15
    alert_rule_test:
      - {eval_time: 4m, alertname: UnlessKindLate, exp_alerts: []}
      - eval_time: 6m
        alertname: UnlessKindLate
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: The backlog of k is old. The stats say what would help.
      - {eval_time: 13m, alertname: UnlessKindLate, exp_alerts: []}

  - name: a kind is held, and another drains at its rate
    interval: 1m
    input_series:
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_status="held"}'
        values: 1x31 0x10
      - series: 'unless_status{job="j", instance="a", unless_namespace="n", unless_kind="other", unless_status="draining"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 29m, alertname: UnlessKindHeld, exp_alerts: []}
      - eval_time: 31m
        alertname: UnlessKindHeld
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: Overdue actions of k cannot start, however many workers it has. The stats say why.
      - {eval_time: 38m, alertname: UnlessKindHeld, exp_alerts: []}

  - name: an action has failed for good
    interval: 1m
    input_series:
      - series: 'unless_actions{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_state="failed"}'
        values: 1x16 0
    alert_rule_test:
      - {eval_time: 14m, alertname: UnlessKindHasFailures, exp_alerts: []}
      - eval_time: 15m
        alertname: UnlessKindHasFailures
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: Actions of k have failed for good. Retry or cancel them.
      - {eval_time: 17m, alertname: UnlessKindHasFailures, exp_alerts: []}

  - name: an action snoozes for over an hour
    interval: 1m
    input_series:
      - series: 'unless_snooze_age_seconds{job="j", instance="a", unless_namespace="n", unless_kind="k"}'
        values: 0+60x70 0
      - series: 'unless_snooze_age_seconds{job="j", instance="b", unless_namespace="n", unless_kind="k"}'
        values: 0+60x70 0
    alert_rule_test:
      - {eval_time: 60m, alertname: UnlessKindSnoozing, exp_alerts: []}
      - eval_time: 66m
        alertname: UnlessKindSnoozing
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: An action of k has been snoozing for over an hour. Find out what its handler waits for.
      - {eval_time: 71m, alertname: UnlessKindSnoozing, exp_alerts: []}

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - series: 'unless_paused{job="j", instance="a", unless_namespace="n", unless_kind="k"}'
        values: 1x61 0
      - series: 'unless_paused{job="j", instance="b", unless_namespace="n", unless_kind="k"}'
        values: 1x61 0
      - series: 'unless_paused{job="j", instance="a", unless_namespace="n", unless_kind="brief"}'
        values: 1x30 0x40
    alert_rule_test:
      - {eval_time: 59m, alertname: UnlessKindPaused, exp_alerts: []}
      - eval_time: 60m
        alertname: UnlessKindPaused
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: The kind k has been paused for an hour. Resume it if that is not meant.
      - {eval_time: 62m, alertname: UnlessKindPaused, exp_alerts: []}

  - name: a kind has work and no handler, unlike a retired one and one that a server knows to be handled
    interval: 1m
    input_series:
      - series: 'unless_handled{job="j", instance="a", unless_namespace="n", unless_kind="k"}'
        values: 0x6 1
      - series: 'unless_handled{job="j", instance="b", unless_namespace="n", unless_kind="k"}'
        values: 0x6 1
      - series: 'unless_actions{job="j", instance="a", unless_namespace="n", unless_kind="k", unless_state="waiting"}'
        values: 3x7
      - series: 'unless_handled{job="j", instance="a", unless_namespace="n", unless_kind="retired"}'
        values: 0x7
      - series: 'unless_actions{job="j", instance="a", unless_namespace="n", unless_kind="retired", unless_state="completed"}'
        values: 3x7
      - series: 'unless_actions{job="j", instance="a", unless_namespace="n", unless_kind="retired", unless_state="waiting"}'
        values: 0x7
      - series: 'unless_handled{job="j", instance="a", unless_namespace="n", unless_kind="served"}'
        values: 0x7
      - series: 'unless_handled{job="j", instance="b", unless_namespace="n", unless_kind="served"}'
        values: 1x7
      - series: 'unless_backlog{job="j", instance="a", unless_namespace="n", unless_kind="served"}'
        values: 3x7
    alert_rule_test:
      - {eval_time: 4m, alertname: UnlessKindUnhandled, exp_alerts: []}
      - eval_time: 5m
        alertname: UnlessKindUnhandled
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n', unless_kind: k}
            exp_annotations:
              summary: No process handles k, so its actions will not run. Start a worker, or check the kind's name.
      - {eval_time: 7m, alertname: UnlessKindUnhandled, exp_alerts: []}

  - name: a subscription's target refuses an event for a while
    interval: 1m
    input_series:
      - series: 'unless_subscription_lag_seconds{job="j", instance="a", unless_namespace="n", unless_subscription="s"}'
        values: 0+60x12 0
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="subscription"}'
        values: 0 1x11 0
    alert_rule_test:
      - {eval_time: 10m, alertname: UnlessSubscriptionBehind, exp_alerts: []}
      - {eval_time: 10m, alertname: UnlessSubscriptionTrouble, exp_alerts: []}
      - eval_time: 11m
        alertname: UnlessSubscriptionBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n', unless_subscription: s}
            exp_annotations:
              summary: The subscription s is over five minutes behind. The stats say why.
      - eval_time: 11m
        alertname: UnlessSubscriptionTrouble
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: Events of n are not reaching a subscription's target. The stats say why.
      - {eval_time: 11m, alertname: UnlessTrouble, exp_alerts: []}
      - {eval_time: 13m, alertname: UnlessSubscriptionBehind, exp_alerts: []}

  - name: a row of the outbox is parked
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="outbox"}'
        values: 0 1x5 0
    alert_rule_test:
      - eval_time: 1m
        alertname: UnlessOutboxRowsNotSent
        exp_alerts:
          - exp_labels: {severity: critical, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: The outbox of n has rows that are not sent, so a cancel may be missing. The stats say why.
      - {eval_time: 5m, alertname: UnlessTrouble, exp_alerts: []}
      - {eval_time: 7m, alertname: UnlessOutboxRowsNotSent, exp_alerts: []}

  - name: a rule sets an event aside
    interval: 1m
    input_series:
      - series: 'unless_trouble{job="j", instance="a", unless_namespace="n", unless_cause="set_aside"}'
        values: 0 1x4
    alert_rule_test:
      - {eval_time: 0m, alertname: UnlessEventsSetAside, exp_alerts: []}
      - eval_time: 1m
        alertname: UnlessEventsSetAside
        exp_alerts:
          - exp_labels: {severity: warning, job: j, unless_namespace: 'n'}
            exp_annotations:
              summary: A rule of n could not use an event, so a cancel may be missing. The stats say why.
      - {eval_time: 5m, alertname: UnlessTrouble, exp_alerts: []}
