# Prometheus rules for the counters of guard.integrations.prometheus. docs/guides/on-call.md has each symptom.
groups:
  - name: turnguard
    rules:
      - alert: TurnguardManyRunsStuck
        expr: |
          sum(increase(turnguard_runs_ended_total{outcome="stuck"}[15m])) > 5
          and
          sum(increase(turnguard_runs_ended_total{outcome="stuck"}[15m]))
            > 0.1 * sum(increase(turnguard_runs_ended_total[15m]))
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over a tenth of runs end stuck, so a tool is probably broken.
      - alert: TurnguardBudgetsExhausted
        expr: sum by (reason) (increase(turnguard_runs_ended_total{outcome="budget_exhausted"}[1h])) > 10
        labels: {severity: ticket}
        annotations:
          summary: Runs keep exhausting their budget for {{ $labels.reason }}.
      - alert: TurnguardTaskKillsWorkers
        expr: sum(increase(turnguard_runs_ended_total{reason="attempts"}[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: A turn was attempted until its limit, as when it kills its worker.
      - alert: TurnguardMessagesRepublished
        expr: sum(increase(turnguard_republished_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Runs had to be published again, so the broker loses messages or the workers are behind.
      - alert: TurnguardUnpricedUsage
        expr: sum(increase(turnguard_runs_ended_total{reason="unpriced"}[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: Runs with a dollar budget fail because a model has no price.
      - alert: TurnguardSharedBudgetNearlySpent
        expr: sum(increase(turnguard_warnings_total{reason="shared_budget"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: A shared budget is nearly spent. `turnguard budget list` has it at the top.
      - alert: TurnguardSharedBudgetSpent
        expr: sum(increase(turnguard_warnings_total{reason="shared_budget_spent"}[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: A shared budget is spent, so its runs wait. `turnguard budget list` has it at the top.
