# For `promtool test rules`, beside the rules that the chart rendered.
rule_files: [rules.yaml]
tests:
  - name: two receivers do not count a GitRepo twice
    interval: 1m
    input_series:
      - {series: 'pushboat_gitrepos{namespace="gitops", pod="a", state="Failed"}', values: 2+0x20}
      - {series: 'pushboat_gitrepos{namespace="gitops", pod="b", state="Failed"}', values: 2+0x20}
      - {series: 'pushboat_gitrepos{namespace="gitops", pod="a", state="Unreachable"}', values: 1+0x20}
      - {series: 'pushboat_gitrepos{namespace="gitops", pod="a", state="Ready"}', values: 7+0x20}
    alert_rule_test:
      - {alertname: PushboatGitReposFailing, eval_time: 10m}
      - alertname: PushboatGitReposFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: gitops, severity: warning}
            exp_annotations:
              summary: "Failed or unreachable GitRepos: 3. `kubectl get gitrepos -A` says why."
  - name: only the loss of the last worker is an outage
    interval: 1m
    input_series:
      - {series: 'up{namespace="gitops", service="pushboat-worker", pod="a"}', values: 0+0x20}
      - {series: 'up{namespace="gitops", service="pushboat-worker", pod="b"}', values: 1+0x9 0+0x10}
      - {series: 'up{namespace="gitops", service="pushboat-api", pod="c"}', values: 1+0x20}
    alert_rule_test:
      - {alertname: PushboatWorkerDown, eval_time: 9m}
      - {alertname: PushboatReceiverDown, eval_time: 16m}
      - alertname: PushboatWorkerDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker answers, so nothing is deployed.
  - name: a wait that is normal for a rollout is too long for a push
    interval: 1m
    input_series:
      - {series: 'pushboat_queue_oldest_seconds{namespace="gitops", lane="changes"}', values: 90+0x20}
      - {series: 'pushboat_queue_oldest_seconds{namespace="gitops", lane="bulk"}', values: 90+0x20}
    alert_rule_test:
      - {alertname: PushboatQueueBacklog, eval_time: 20m}
      - alertname: PushboatChangesWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: gitops, lane: changes, severity: warning}
            exp_annotations:
              summary: Pushes wait over a minute for a worker. Add workers.
