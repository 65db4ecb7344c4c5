# Prometheus rules for fairweir. docs/monitoring.md says what to do about each.
# Replicas with the same `namespace` and `job` are one installation. Each reports the groups, so figures are
# combined with `max`; only the replica that did something counts it, so counters are combined with `sum`.
groups:
  - name: fairweir
    rules:
      - alert: FairweirDown
        expr: absent(fairweir_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of fairweir can be scraped.

      - alert: FairweirNoActiveReplica
        expr: max by (namespace, job) (fairweir_active) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is deciding on pods, so they either wait or pass unchecked.

      - alert: FairweirSeveralActiveReplicas
        expr: sum by (namespace, job) (fairweir_active * (1 - fairweir_shadow)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas are active, and each may hand out the same quota."

      - alert: FairweirReplicaNotReady
        expr: fairweir_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with the API server."

      - alert: FairweirCacheStale
        expr: fairweir_cache_age_seconds > 600 and ignoring (kind) fairweir_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has an old view of {{ $labels.kind }}."

      - alert: FairweirApiUnavailable
        expr: max by (namespace, job) (fairweir_api_available) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Self-service does not work, and each new try holds up the deletion of namespaces.

      # A certificate is renewed when it has four months left, so with three left the renewal has failed.
      - alert: FairweirWebhookCertificateExpiring
        expr: fairweir_webhook_certificate_expiry_timestamp_seconds - time() < 90 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not renewed its webhook certificate, which has under 90 days left."

      - alert: FairweirSlowDecisions
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(fairweir_decision_duration_seconds_bucket[5m]))
          ) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of decisions take over 10 ms.

      - alert: FairweirHoldsExpiring
        expr: |
          sum by (namespace, job) (rate(fairweir_holds_expired_total[10m]))
            > 0.1 * sum by (namespace, job) (
              rate(fairweir_decisions_total{call="reserve", reason=~"fits|backfill"}[10m])
            )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the pods that pass do not bind in time.

      - alert: FairweirWritesFailing
        expr: sum by (namespace, job, what) (rate(fairweir_failed_writes_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Writes to the API server keep failing: {{ $labels.what }}."

      - alert: FairweirEvictionsFailing
        expr: sum by (namespace, job) (rate(fairweir_evictions_total{outcome="failed"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Evictions keep failing, so lent quota does not come back.

      - alert: FairweirInvalidGroup
        expr: max by (namespace, job, group) (fairweir_group_invalid)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is invalid. `fairweir status` says why."

      - alert: FairweirEvictionsPaused
        expr: max by (namespace, job) (fairweir_evictions_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Evictions are still paused, so lent quota does not come back.

      - alert: FairweirMinsExceedPool
        expr: |
          sum by (namespace, job, tree, resource) (
            max by (namespace, job, group, resource) (fairweir_group_min)
              * on (namespace, job, group) group_left (tree)
            topk by (namespace, job, group) (1, fairweir_group_info{parent=""})
          ) > max by (namespace, job, tree, resource) (fairweir_tree_pool)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The top-level groups are guaranteed more {{ $labels.resource }} than there is to share."

      - alert: FairweirGuaranteeNotMet
        expr: max by (namespace, job, group, resource) (fairweir_group_unmet_guarantee) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has pods waiting for {{ $labels.resource }} that it is guaranteed."

      - alert: FairweirGangPartlyBound
        expr: max by (namespace, job, group) (fairweir_group_gangs{phase="partly_bound"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has a gang that runs too few of its pods, and is not taken back."
