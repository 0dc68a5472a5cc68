# The chart puts in the namespace and the name of the release.
# Every receiver reports the whole installation, so their gauges take max, not sum.
groups:
  - name: pushboat
    rules:
      - alert: PushboatReceiverDown
        expr: absent(up{namespace="NAMESPACE", service="RELEASE-api"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No receiver answers. Pushes wait for the next poll, and most other alerts are blind.
      - alert: PushboatWorkerDown
        expr: absent(up{namespace="NAMESPACE", service="RELEASE-worker"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers, so nothing is deployed.
      - alert: PushboatRedisDown
        expr: max by (namespace) (pushboat_redis_up{namespace="NAMESPACE"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No receiver can read Redis. Webhooks get 503, and nothing is deployed.
      - alert: PushboatChangesWaiting
        expr: max by (namespace, lane) (pushboat_queue_oldest_seconds{namespace="NAMESPACE", lane="changes"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pushes wait over a minute for a worker. Add workers.
      - alert: PushboatQueueBacklog
        expr: max by (namespace, lane) (pushboat_queue_oldest_seconds{namespace="NAMESPACE", lane!="changes"}) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs in lane {{ $labels.lane }} wait over 15 minutes for a worker. Add workers.
      - alert: PushboatGitReposFailing
        expr: sum by (namespace) (max by (namespace, state) (pushboat_gitrepos{namespace="NAMESPACE", state=~"Failed|Unreachable"})) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Failed or unreachable GitRepos: {{ $value }}. `kubectl get gitrepos -A` says why."
      - alert: PushboatDeploymentsDrifted
        expr: max by (namespace) (pushboat_deployments{namespace="NAMESPACE", state="Drifted"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Deployments that differ from git: {{ $value }}."
      - alert: PushboatPollsOverdue
        expr: max by (namespace) (pushboat_polls_overdue{namespace="NAMESPACE"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GitRepos whose poll is overdue: {{ $value }}. Look at the workers and the background lane."
      - alert: PushboatWebhooksMissed
        expr: max by (namespace) (pushboat_webhooks_missed{namespace="NAMESPACE"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "GitRepos whose webhooks have stopped: {{ $value }}. Polling still finds their commits."
      - alert: PushboatDeliveriesFailing
        expr: sum by (namespace) (rate(pushboat_deliveries_total{namespace="NAMESPACE", result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Webhooks are answered with 503. Redis may be full or read-only.
