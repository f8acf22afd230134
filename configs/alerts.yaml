# Prometheus rules: add this file to `rule_files`.
groups:
  - name: cag_serve
    rules:
      - alert: CagErrorAboveBudget
        expr: cag_error_rate_low > cag_error_budget
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Audits find more wrong semantic hits than cache.error_budget allows.
          description: Even the low end of the 95% interval is above the budget. See /dashboard.
