# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a budget is not counted once per replica
    interval: 1m
    input_series:
      - { series: 'longhaul_tenant_spent_today_usd{tenant="red", instance="a"}', values: 5 9 }
      - { series: 'longhaul_tenant_spent_today_usd{tenant="red", instance="b"}', values: 5 9 }
      - { series: 'longhaul_tenant_daily_budget_usd{tenant="red", instance="a"}', values: 10 10 }
    alert_rule_test:
      - { alertname: LonghaulBudgetNearlySpent, eval_time: 0m }
      - alertname: LonghaulBudgetNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: { tenant: red, severity: warning }
            exp_annotations: { summary: Tenant red has spent 90% of today's budget. }

  - name: only breaks that someone can mend raise an alert
    interval: 1m
    input_series:
      - { series: 'longhaul_cost_usd_total{purpose="step"}', values: 0+4x100 }
      - { series: 'longhaul_cache_break_usd_total{cause="expired"}', values: 0+2x100 }
      - { series: 'longhaul_cache_break_usd_total{cause="tools_changed"}', values: 0+1x100 }
    alert_rule_test:
      - alertname: LonghaulCacheBreaksAreDear
        eval_time: 90m
        exp_alerts:
          - exp_labels: { cause: tools_changed, severity: warning }
            exp_annotations:
              summary: Cache breaks from tools_changed are 25% of the bill.
              description: "`longhaul breaks` says what to change."
