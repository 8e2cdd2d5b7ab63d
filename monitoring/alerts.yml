# Alert rules for Sluice's metrics. List this file under rule_files in Prometheus's configuration.
# The thresholds are starting points. alerts_test.yml shows when each alert fires.
groups:
  - name: sluice
    rules:
      - alert: SluiceRuleRefusesMuch
        expr: |
          sum by (job, rule) (rate(sluice_decisions_total{result="refused", rule!=""}[5m])) > 1
            and
          sum by (job, rule) (rate(sluice_decisions_total{result="refused"}[5m]))
            / sum by (job, rule) (rate(sluice_decisions_total[5m])) > 0.2
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Rule {{ $labels.rule }} refuses over 20% of its requests; the admin page shows whose"

      - alert: SluiceShadowRuleWouldRefuseMuch
        expr: |
          sum by (job, rule) (rate(sluice_decisions_total{result="shadow_refused"}[5m])) > 0.1
            and
          sum by (job, rule) (rate(sluice_decisions_total{result="shadow_refused"}[5m]))
            / sum by (job, rule) (rate(sluice_decisions_total[5m])) > 0.05
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Shadow rule {{ $labels.rule }} would refuse over 5% of its requests; check its limit before enforcing it"

      # Refusals leave out shadow rules, which sluice_adaptive_shedding does not.
      - alert: SluiceSheddingLoad
        expr: sum by (job, rule) (rate(sluice_refusals_total{reason="overloaded"}[2m])) > 0.1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Rule {{ $labels.rule }} sheds load; the admin page shows the routes and plans"

      - alert: SluiceStoreDegraded
        expr: sluice_store_degraded == 1 or rate(sluice_store_errors_total[1m]) > 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} gets no answers from the store, so each rule's failure mode applies"

      # Every replica counts the same loss, so there is one alert for the job.
      - alert: SluiceStoreLostData
        expr: max by (job) (increase(sluice_store_data_losses_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "The store has lost data; replicas restore what they knew, and other counts start afresh"

      # A backlog is expected during an outage, which has its own alert.
      - alert: SluiceBacklogNotDraining
        expr: sluice_store_backlog_entries > 0 and sluice_store_degraded == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has usage that it has not written back, although the store answers"

      # A few entries are in doubt whenever an outage begins, so only dropped ones count.
      - alert: SluiceBacklogOverflowed
        expr: increase(sluice_store_backlog_lost_total{reason="dropped"}[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has dropped usage from a full backlog, so some clients are undercharged"

      - alert: SluicePolicyRejected
        expr: increase(sluice_policy_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} rejected a change to its policy file, and kept its old rules"
