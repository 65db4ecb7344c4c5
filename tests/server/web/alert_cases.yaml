# For `promtool test rules`. Each case lists all that fires, so it also shows that nothing else does.
rule_files: [../../../deploy/helm/fairweir/files/alerts.yaml]
tests:
  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname, instance, group, resource, kind, what) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="FairweirDown"}', value: 1}

  - name: a healthy pair, whose mins take the whole pool, and a pair in shadow mode
    interval: 1m
    input_series:
      - {series: 'fairweir_ready{instance="a"}', values: 1x70}
      - {series: 'fairweir_ready{instance="b"}', values: 1x70}
      - {series: 'fairweir_active{instance="a"}', values: 1x70}
      - {series: 'fairweir_active{instance="b"}', values: 0x70}
      - {series: 'fairweir_shadow{instance="a"}', values: 0x70}
      - {series: 'fairweir_shadow{instance="b"}', values: 0x70}
      - {series: 'fairweir_active{job="trial", instance="c"}', values: 1x70}
      - {series: 'fairweir_active{job="trial", instance="d"}', values: 1x70}
      - {series: 'fairweir_shadow{job="trial", instance="c"}', values: 1x70}
      - {series: 'fairweir_shadow{job="trial", instance="d"}', values: 1x70}
      - {series: 'fairweir_cache_age_seconds{instance="a", kind="pods"}', values: 20x70}
      - {series: 'fairweir_api_available{instance="a"}', values: 1x60 0x3 1x6}
      - {series: 'fairweir_tree_pool{instance="a", resource="cpu"}', values: 10x70}
      - {series: 'fairweir_tree_pool{instance="b", resource="cpu"}', values: 10x70}
      - {series: 'fairweir_group_info{instance="a", group="top", role="parent"}', values: 1x70}
      - {series: 'fairweir_group_info{instance="b", group="top", role="parent"}', values: 1x70}
      - {series: 'fairweir_group_info{instance="a", group="team", parent="top", role="leaf"}', values: 1x70}
      - {series: 'fairweir_group_min{instance="a", group="top", resource="cpu"}', values: 10x70}
      - {series: 'fairweir_group_min{instance="b", group="top", resource="cpu"}', values: 10x70}
      - {series: 'fairweir_group_min{instance="a", group="team", resource="cpu"}', values: 10x70}
      # Its pods wait, but for more than its min.
      - {series: 'fairweir_group_used{instance="a", group="team", resource="cpu"}', values: 2x70}
      - {series: 'fairweir_group_waiting_pods{instance="a", group="team"}', values: 3x70}
      - {series: 'fairweir_group_unmet_guarantee{instance="a", group="team", resource="cpu"}', values: 0x70}
      - {series: 'fairweir_decisions_total{instance="a", call="reserve", reason="fits"}', values: 0+100x70}
      - {series: 'fairweir_holds_expired_total{instance="a"}', values: 0+5x70}
      - {series: 'fairweir_decision_duration_seconds_bucket{le="0.01"}', values: 0+999x70}
      - {series: 'fairweir_decision_duration_seconds_bucket{le="0.1"}', values: 0+1000x70}
      - {series: 'fairweir_decision_duration_seconds_bucket{le="+Inf"}', values: 0+1000x70}
      - {series: 'fairweir_failed_writes_total{what="status"}', values: 0x60 3x10}
      - {series: 'fairweir_evictions_total{outcome="evicted"}', values: 0+1x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 65m, exp_samples: []}

  - name: the only replica has lost the API server
    interval: 1m
    input_series:
      - {series: 'fairweir_ready{instance="a"}', values: 0x20}
      - {series: 'fairweir_active{instance="a"}', values: 0x20}
      - {series: 'fairweir_cache_age_seconds{instance="a", kind="pods"}', values: 600+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FairweirNoActiveReplica"}', value: 1}
          - {labels: '{alertname="FairweirReplicaNotReady", instance="a"}', value: 1}

  - name: two active replicas in trouble raise each alert once
    interval: 1m
    input_series:
      - {series: 'fairweir_ready{instance="a"}', values: 1x70}
      - {series: 'fairweir_active{instance="a"}', values: 1x70}
      - {series: 'fairweir_active{instance="b"}', values: 1x70}
      - {series: 'fairweir_shadow{instance="a"}', values: 0x70}
      - {series: 'fairweir_shadow{instance="b"}', values: 0x70}
      - {series: 'fairweir_cache_age_seconds{instance="a", kind="jobs.batch"}', values: 0+60x70}
      - {series: 'fairweir_decision_duration_seconds_bucket{le="0.01"}', values: 0+90x70}
      - {series: 'fairweir_decision_duration_seconds_bucket{le="0.1"}', values: 0+100x70}
      - {series: 'fairweir_decision_duration_seconds_bucket{le="+Inf"}', values: 0+100x70}
      - {series: 'fairweir_decisions_total{call="reserve", reason="fits"}', values: 0+100x70}
      - {series: 'fairweir_decisions_total{call="reserve", reason="over_max"}', values: 0+900x70}
      - {series: fairweir_holds_expired_total, values: 0+20x70}
      - {series: 'fairweir_failed_writes_total{what="wake"}', values: 0+1x70}
      - {series: 'fairweir_evictions_total{outcome="failed"}', values: 0+1x70}
      - {series: 'fairweir_group_invalid{instance="a", group="bad"}', values: 1x70}
      - {series: fairweir_evictions_paused, values: 1x70}
      - {series: 'fairweir_api_available{instance="a"}', values: 0x70}
      - {series: 'fairweir_api_available{instance="b"}', values: 0x70}
      - {series: 'fairweir_group_invalid{instance="b", group="bad"}', values: 1x70}
      - {series: 'fairweir_tree_pool{instance="a", resource="cpu"}', values: 8x70}
      - {series: 'fairweir_tree_pool{instance="b", resource="cpu"}', values: 8x70}
      - {series: 'fairweir_group_info{instance="a", group="team", role="leaf"}', values: 1x70}
      - {series: 'fairweir_group_info{instance="b", group="team", role="leaf"}', values: 1x70}
      - {series: 'fairweir_group_min{instance="a", group="team", resource="cpu"}', values: 10x70}
      - {series: 'fairweir_group_min{instance="b", group="team", resource="cpu"}', values: 10x70}
      - {series: 'fairweir_group_unmet_guarantee{instance="a", group="team", resource="cpu"}', values: 6x70}
      - {series: 'fairweir_group_unmet_guarantee{instance="b", group="team", resource="cpu"}', values: 6x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="FairweirSeveralActiveReplicas"}', value: 1}
          - {labels: '{alertname="FairweirCacheStale", instance="a", kind="jobs.batch"}', value: 1}
          - {labels: '{alertname="FairweirApiUnavailable"}', value: 1}
          - {labels: '{alertname="FairweirSlowDecisions"}', value: 1}
          - {labels: '{alertname="FairweirHoldsExpiring"}', value: 1}
          - {labels: '{alertname="FairweirWritesFailing", what="wake"}', value: 1}
          - {labels: '{alertname="FairweirEvictionsFailing"}', value: 1}
          - {labels: '{alertname="FairweirInvalidGroup", group="bad"}', value: 1}
          - {labels: '{alertname="FairweirEvictionsPaused"}', value: 1}
          - {labels: '{alertname="FairweirMinsExceedPool", resource="cpu"}', value: 1}
          - {labels: '{alertname="FairweirGuaranteeNotMet", group="team", resource="cpu"}', value: 1}

  - name: a guarantee must stay unmet for half an hour, and no other group need be over its runtime
    interval: 1m
    input_series:
      - {series: 'fairweir_group_unmet_guarantee{namespace="n", job="j", instance="a", group="stuck", resource="gpu"}', values: 8x40}
      - {series: 'fairweir_group_unmet_guarantee{namespace="n", job="j", instance="a", group="stuck", resource="cpu"}', values: 0x40}
      - {series: 'fairweir_group_unmet_guarantee{namespace="n", job="j", instance="a", group="served", resource="gpu"}', values: 8x20 0 8x18}
    alert_rule_test:
      - {alertname: FairweirGuaranteeNotMet, eval_time: 29m, exp_alerts: []}
      - alertname: FairweirGuaranteeNotMet
        eval_time: 35m
        exp_alerts:
          - exp_labels: {namespace: "n", job: j, group: stuck, resource: gpu, severity: warning}
            exp_annotations: {summary: Group stuck has pods waiting for gpu that it is guaranteed.}

  - name: a gang must stay partly bound for twice the default start timeout
    interval: 1m
    input_series:
      - {series: 'fairweir_group_gangs{instance="a", group="stuck", phase="partly_bound"}', values: 1x30}
      - {series: 'fairweir_group_gangs{instance="b", group="stuck", phase="partly_bound"}', values: 1x30}
      - {series: 'fairweir_group_gangs{instance="a", group="taken-back", phase="partly_bound"}', values: 1x11 0x18}
      - {series: 'fairweir_group_gangs{instance="a", group="taken-back", phase="waiting"}', values: 1x30}
    alert_rule_test:
      - {alertname: FairweirGangPartlyBound, eval_time: 19m, exp_alerts: []}
      - alertname: FairweirGangPartlyBound
        eval_time: 25m
        exp_alerts:
          - exp_labels: {group: stuck, severity: warning}
            exp_annotations: {summary: "Group stuck has a gang that runs too few of its pods, and is not taken back."}

  - name: a certificate with 89 days left must stay for an hour, and one with 91 days left is fine
    interval: 1m
    input_series:
      - {series: 'fairweir_webhook_certificate_expiry_timestamp_seconds{instance="stuck"}', values: 7689600x70}
      - {series: 'fairweir_webhook_certificate_expiry_timestamp_seconds{instance="renewed"}', values: 7689600x30 31536000x39}
      - {series: 'fairweir_webhook_certificate_expiry_timestamp_seconds{instance="fine"}', values: 7862400x70}
    alert_rule_test:
      - {alertname: FairweirWebhookCertificateExpiring, eval_time: 59m, exp_alerts: []}
      - alertname: FairweirWebhookCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: stuck, severity: warning}
            exp_annotations: {summary: "stuck has not renewed its webhook certificate, which has under 90 days left."}
