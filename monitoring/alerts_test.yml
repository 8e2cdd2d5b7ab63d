# Run with: promtool test rules alerts_test.yml
# Each test has a series that must fire the alert, beside those that must not.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: refusals
    interval: 30s
    input_series:
      # Neither replica is over one refusal a second, but the two together are.
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="login", result="refused"}', values: 0+20x40}
      - {series: 'sluice_decisions_total{job="api", instance="b", rule="login", result="refused"}', values: 0+20x40}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="login", result="allowed"}', values: 0+100x40}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="busy", result="refused"}', values: 0+100x40}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="busy", result="allowed"}', values: 0+1000x40}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="quiet", result="refused"}', values: 0+5x40}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="", result="refused"}', values: 0+1000x40}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="trial", result="shadow_refused"}', values: 0+1000x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: SluiceRuleRefusesMuch}
      - eval_time: 16m
        alertname: SluiceRuleRefusesMuch
        exp_alerts:
          - exp_labels: {job: api, rule: login, severity: ticket}
            exp_annotations: {summary: "Rule login refuses over 20% of its requests; the admin page shows whose"}

  - name: shadow rules
    interval: 30s
    input_series:
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="tight", result="shadow_refused"}', values: 0+10x80}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="tight", result="allowed"}', values: 0+90x80}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="loose", result="shadow_refused"}', values: 0+10x80}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="loose", result="allowed"}', values: 0+990x80}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="quiet", result="shadow_refused"}', values: 0+1x80}
      - {series: 'sluice_decisions_total{job="api", instance="a", rule="live", result="refused"}', values: 0+100x80}
    alert_rule_test:
      - {eval_time: 29m, alertname: SluiceShadowRuleWouldRefuseMuch}
      - eval_time: 36m
        alertname: SluiceShadowRuleWouldRefuseMuch
        exp_alerts:
          - exp_labels: {job: api, rule: tight, severity: ticket}
            exp_annotations: {summary: "Shadow rule tight would refuse over 5% of its requests; check its limit before enforcing it"}

  - name: shedding
    interval: 30s
    input_series:
      - {series: 'sluice_refusals_total{job="api", instance="a", rule="load", reason="overloaded"}', values: 0+60x16 960x20}
      - {series: 'sluice_refusals_total{job="api", instance="a", rule="spike", reason="overloaded"}', values: 0 0 5000x30}
      - {series: 'sluice_refusals_total{job="api", instance="a", rule="login", reason="limit"}', values: 0+60x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: SluiceSheddingLoad}
      - eval_time: 7m
        alertname: SluiceSheddingLoad
        exp_alerts:
          - exp_labels: {job: api, rule: load, severity: page}
            exp_annotations: {summary: "Rule load sheds load; the admin page shows the routes and plans"}
      - {eval_time: 11m, alertname: SluiceSheddingLoad}

  - name: outages
    interval: 30s
    input_series:
      - {series: 'sluice_store_degraded{job="api", instance="down"}', values: 1x10 0x10}
      - {series: 'sluice_store_errors_total{job="api", instance="down"}', values: 0+100x10 1000x10}
      - {series: 'sluice_store_degraded{job="api", instance="failing"}', values: 0x20}
      - {series: 'sluice_store_errors_total{job="api", instance="failing"}', values: 0+100x10 1000x10}
      - {series: 'sluice_store_degraded{job="api", instance="brief"}', values: 0x4 1 1 0x14}
    alert_rule_test:
      - {eval_time: 1m, alertname: SluiceStoreDegraded}
      - eval_time: 3m
        alertname: SluiceStoreDegraded
        exp_alerts:
          - exp_labels: {job: api, instance: down, severity: page}
            exp_annotations: {summary: "down gets no answers from the store, so each rule's failure mode applies"}
          - exp_labels: {job: api, instance: failing, severity: page}
            exp_annotations: {summary: "failing gets no answers from the store, so each rule's failure mode applies"}
      - {eval_time: 8m, alertname: SluiceStoreDegraded}

  - name: lost data
    interval: 30s
    input_series:
      - {series: 'sluice_store_data_losses_total{job="api", instance="a"}', values: 0x9 1x50}
      - {series: 'sluice_store_data_losses_total{job="api", instance="b"}', values: 0x9 1x50}
      - {series: 'sluice_store_data_losses_total{job="restarted", instance="c"}', values: 3x9 0x50}
    alert_rule_test:
      - {eval_time: 4m, alertname: SluiceStoreLostData}
      - eval_time: 5m
        alertname: SluiceStoreLostData
        exp_alerts:
          - exp_labels: {job: api, severity: ticket}
            exp_annotations: {summary: "The store has lost data; replicas restore what they knew, and other counts start afresh"}
      - {eval_time: 21m, alertname: SluiceStoreLostData}

  - name: backlog
    interval: 30s
    input_series:
      - {series: 'sluice_store_backlog_entries{job="api", instance="stuck"}', values: 50x30}
      - {series: 'sluice_store_degraded{job="api", instance="stuck"}', values: 0x30}
      - {series: 'sluice_store_backlog_entries{job="api", instance="down"}', values: 50+50x30}
      - {series: 'sluice_store_degraded{job="api", instance="down"}', values: 1x30}
      - {series: 'sluice_store_backlog_entries{job="api", instance="drained"}', values: 900 300 0x28}
      - {series: 'sluice_store_degraded{job="api", instance="drained"}', values: 0x30}
      - {series: 'sluice_store_backlog_lost_total{job="api", instance="down", reason="dropped"}', values: 0x20 40x10}
      - {series: 'sluice_store_backlog_lost_total{job="api", instance="drained", reason="in_doubt"}', values: 0 2x29}
    alert_rule_test:
      - {eval_time: 9m, alertname: SluiceBacklogNotDraining}
      - {eval_time: 9m, alertname: SluiceBacklogOverflowed}
      - eval_time: 11m
        alertname: SluiceBacklogNotDraining
        exp_alerts:
          - exp_labels: {job: api, instance: stuck, severity: ticket}
            exp_annotations: {summary: "stuck has usage that it has not written back, although the store answers"}
      - eval_time: 11m
        alertname: SluiceBacklogOverflowed
        exp_alerts:
          - exp_labels: {job: api, instance: down, reason: dropped, severity: ticket}
            exp_annotations: {summary: "down has dropped usage from a full backlog, so some clients are undercharged"}

  - name: policy file
    interval: 30s
    input_series:
      - {series: 'sluice_policy_reloads_total{job="api", instance="a", result="failed"}', values: 0x3 1x50}
      - {series: 'sluice_policy_reloads_total{job="api", instance="b", result="succeeded"}', values: 0x3 1x50}
    alert_rule_test:
      - eval_time: 3m
        alertname: SluicePolicyRejected
        exp_alerts:
          - exp_labels: {job: api, instance: a, result: failed, severity: ticket}
            exp_annotations: {summary: "a rejected a change to its policy file, and kept its old rules"}
      - {eval_time: 20m, alertname: SluicePolicyRejected}
