# Prometheus alert rules, for a scrape job named "longhaul". The thresholds are starting points.
groups:
  - name: longhaul
    rules:
      - alert: LonghaulDown
        expr: up{job="longhaul"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: LonghaulDegraded
        expr: longhaul_degraded == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.part }} part of {{ $labels.instance }} fails."
          description: >-
            Calls go on, and /_longhaul/health gives the cause. A restart loses the ledger rows that wait in memory.

      - alert: LonghaulStoreFaults
        expr: increase(longhaul_store_faults_total[15m]) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The store keeps failing or timing out for {{ $labels.instance }}."

      - alert: LonghaulSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(longhaul_added_latency_seconds_bucket[10m]))) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} adds more than 250 ms to one call in a hundred."

      - alert: LonghaulCallsFail
        expr: >-
          sum by (api) (rate(longhaul_calls_total{outcome="error"}[10m]))
          / sum by (api) (rate(longhaul_calls_total[10m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.api }} calls end in an error."

      - alert: LonghaulCacheBreaksAreDear
        expr: >-
          sum by (cause) (increase(longhaul_cache_break_usd_total{cause!~"expired|pruned|compacted"}[1h]))
          / on () group_left sum(increase(longhaul_cost_usd_total[1h])) > 0.2
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Cache breaks from {{ $labels.cause }} are {{ $value | humanizePercentage }} of the bill."
          description: "`longhaul breaks` says what to change."

      - alert: LonghaulCostsMoreThanDirect
        expr: sum(increase(longhaul_cost_usd_total[1d])) > 1.05 * sum(increase(longhaul_direct_estimate_usd_total[1d]))
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: The last day cost over 5% more than the harnesses alone would have, by longhaul's estimate.

      - alert: LonghaulSummariesFail
        expr: >-
          sum(increase(longhaul_summaries_total{verdict=~"rejected|failed"}[1h])) > 3
          and sum(increase(longhaul_summaries_total{verdict=~"rejected|failed"}[1h]))
          > sum(increase(longhaul_summaries_total[1h])) / 2
        labels: { severity: warning }
        annotations:
          summary: Most summaries of the last hour were rejected or did not come.

      - alert: LonghaulUnpricedCalls
        expr: sum(increase(longhaul_unpriced_calls_total[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: A model has no price, so its calls count towards no cost or budget.

      - alert: LonghaulBudgetNearlySpent
        # Every replica reports the whole fleet's figure.
        expr: max by (tenant) (longhaul_tenant_spent_today_usd) / max by (tenant) (longhaul_tenant_daily_budget_usd) > 0.8
        labels: { severity: warning }
        annotations:
          summary: "Tenant {{ $labels.tenant }} has spent {{ $value | humanizePercentage }} of today's budget."
