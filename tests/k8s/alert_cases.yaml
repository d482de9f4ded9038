# For `promtool test rules`. Samples are a minute apart. Each alert fires, and stays silent in a near miss.
rule_files: [paddle-rules.yaml]
evaluation_interval: 1m
tests:
  - name: one proxy goes down, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="paddle-proxy",instance="a"}', values: 0x40}
      - {series: 'up{job="paddle-proxy",instance="b"}', values: 1x19 0x20}
      - {series: 'up{job="other",instance="c"}', values: 0x19 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PaddleReplicaDown}
      - eval_time: 16m
        alertname: PaddleReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: paddle-proxy, instance: a}
            exp_annotations: {summary: The replica a of paddle-proxy does not answer.}
      - {eval_time: 24m, alertname: PaddleProxyDown}
      - eval_time: 26m
        alertname: PaddleProxyDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus reaches no proxy. Check the pods in paddle-system, and their NetworkPolicy.

  - name: a standby takes over, cannot write the ledger, and goes away
    interval: 1m
    input_series:
      - {series: 'paddle_controller_leading{instance="a"}', values: 1x4 0x50}
      - {series: 'paddle_controller_leading{instance="b"}', values: 0x6 1x22 stale}
      - {series: 'paddle_controller_ledger_timestamp_seconds{instance="a"}', values: 0+60x4 240x50}
      - {series: 'paddle_controller_ledger_timestamp_seconds{instance="b"}', values: 0x6 420+60x10 1020x11 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: PaddleControllerHasNoLeader}
      - {eval_time: 17m, alertname: PaddleControllerHasNoLeader}
      - {eval_time: 17m, alertname: PaddleUsageLedgerStale}
      - eval_time: 26m
        alertname: PaddleUsageLedgerStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The leader cannot write the usage ledger. Check its log, and the shared volume."}
      - {eval_time: 40m, alertname: PaddleUsageLedgerStale}
      - eval_time: 40m
        alertname: PaddleControllerHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No controller leads, so no job starts. Check the pods in paddle-controller."}

  - name: one proxy loses the API server for long, and another for a moment
    interval: 1m
    input_series:
      - {series: 'paddle_proxy_upstream_up{instance="a"}', values: 0x30}
      - {series: 'paddle_proxy_upstream_up{instance="b"}', values: 1x17 0x2 1x10}
      - {series: 'paddle_proxy_unconfirmed_seconds{instance="a"}', values: 0+60x30}
      - {series: 'paddle_proxy_unconfirmed_seconds{instance="b"}', values: 10x17 60+60x2 10x10}
      - {series: 'paddle_watch_failures_total{instance="a"}', values: 0+6x30}
      - {series: 'paddle_watch_failures_total{instance="b"}', values: 0x17 6+6x2 18x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: PaddleApiServerUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The proxy a gets no answer from the API server.}
      - eval_time: 20m
        alertname: PaddlePolicyUnconfirmed
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The proxy a cannot confirm that its policy and accounts are current.}
      - eval_time: 20m
        alertname: PaddleWatchesFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The watches of a keep failing. Check its log, and its RBAC."}

  - name: refusals are not errors, and neither are a few failures
    interval: 1m
    input_series:
      - {series: 'paddle_proxy_requests_total{code="403"}', values: 0+90x50}
      - {series: 'paddle_proxy_requests_total{code="503"}', values: 0+1x20 30+10x29}
    alert_rule_test:
      - {eval_time: 20m, alertname: PaddleProxyErrors}
      - eval_time: 45m
        alertname: PaddleProxyErrors
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 10% of the proxy's responses are server errors.}

  - name: a certificate enters its last week after 30 minutes
    interval: 1m
    input_series:
      - {series: 'paddle_proxy_certificate_expiry_timestamp_seconds{instance="a"}', values: 606600x60}
      - {series: 'paddle_proxy_certificate_expiry_timestamp_seconds{instance="b"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: PaddleCertificateExpiresSoon}
      - eval_time: 50m
        alertname: PaddleCertificateExpiresSoon
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The proxy's certificate has less than 7 days left. Replace the Secret paddle-proxy-tls.}

  - name: alice is kept waiting across a change of leader, and bob only for a while
    interval: 1m
    input_series:
      - {series: 'paddle_namespace_waiting_jobs_within_guarantee{namespace="alice",instance="a"}', values: 1x9 stale}
      - {series: 'paddle_namespace_waiting_jobs_within_guarantee{namespace="alice",instance="b"}', values: _x10 1x20}
      - {series: 'paddle_namespace_waiting_jobs_within_guarantee{namespace="bob",instance="b"}', values: _x10 1x10 0x10}
      - {series: 'paddle_namespace_longest_wait_seconds{namespace="alice"}', values: 86400+60x30}
      - {series: 'paddle_namespace_longest_wait_seconds{namespace="bob"}', values: 80000+60x30}
    alert_rule_test:
      - eval_time: 18m
        alertname: PaddleGuaranteeNotMet
        exp_alerts:
          - exp_labels: {severity: warning, namespace: alice}
            exp_annotations: {summary: "Jobs of alice wait, although they fit in its guarantee."}
      - eval_time: 18m
        alertname: PaddleJobWaitsLong
        exp_alerts:
          - exp_labels: {severity: info, namespace: alice}
            exp_annotations: {summary: A job has waited for over a day. Run paddlectl queue -n alice to see why.}

  - name: alice is preempted every minute, and bob was long ago
    interval: 1m
    input_series:
      - {series: 'paddle_namespace_preemptions_total{namespace="alice"}', values: 0+1x60}
      - {series: 'paddle_namespace_preemptions_total{namespace="bob"}', values: 500x30 0x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: PaddleFrequentPreemptions}
      - eval_time: 55m
        alertname: PaddleFrequentPreemptions
        exp_alerts:
          - exp_labels: {severity: warning, namespace: alice}
            exp_annotations: {summary: Jobs of alice were preempted more than 30 times in an hour.}
