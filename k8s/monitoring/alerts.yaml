# Everything below the line `spec:` is a plain Prometheus rule file, for use without the operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: paddlecloud
spec:
  groups:
    - name: paddlecloud-servers
      rules:
        - alert: PaddleProxyDown
          expr: absent(up{job="paddle-proxy"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Prometheus reaches no proxy. Check the pods in paddle-system, and their NetworkPolicy.
        - alert: PaddleControllerHasNoLeader
          expr: absent(paddle_controller_leading == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No controller leads, so no job starts. Check the pods in paddle-controller.
        - alert: PaddleReplicaDown
          expr: up{job=~"paddle-proxy|paddle-controller"} == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The replica {{ $labels.instance }} of {{ $labels.job }} does not answer."
        - alert: PaddleApiServerUnreachable
          expr: paddle_proxy_upstream_up == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The proxy {{ $labels.instance }} gets no answer from the API server."
        - alert: PaddlePolicyUnconfirmed
          expr: paddle_proxy_unconfirmed_seconds > 30
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The proxy {{ $labels.instance }} cannot confirm that its policy and accounts are current."
        - alert: PaddleProxyErrors
          expr: sum(rate(paddle_proxy_requests_total{code=~"5.."}[5m])) / sum(rate(paddle_proxy_requests_total[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the proxy's responses are server errors."
        - alert: PaddleCertificateExpiresSoon
          expr: min(paddle_proxy_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The proxy's certificate has less than 7 days left. Replace the Secret paddle-proxy-tls.
        - alert: PaddleUsageLedgerStale
          expr: time() - max(paddle_controller_ledger_timestamp_seconds and paddle_controller_leading == 1) > 60
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The leader cannot write the usage ledger. Check its log, and the shared volume.
        - alert: PaddleWatchesFailing
          expr: increase(paddle_watch_failures_total[5m]) > 5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The watches of {{ $labels.instance }} keep failing. Check its log, and its RBAC."
    # These need the controller's option --namespace-metrics.
    - name: paddlecloud-queue
      rules:
        - alert: PaddleGuaranteeNotMet
          expr: max by (namespace) (paddle_namespace_waiting_jobs_within_guarantee) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Jobs of {{ $labels.namespace }} wait, although they fit in its guarantee."
        - alert: PaddleJobWaitsLong
          expr: max by (namespace) (paddle_namespace_longest_wait_seconds) > 86400
          for: 5m
          labels: {severity: info}
          annotations:
            summary: "A job has waited for over a day. Run paddlectl queue -n {{ $labels.namespace }} to see why."
        - alert: PaddleFrequentPreemptions
          expr: sum by (namespace) (increase(paddle_namespace_preemptions_total[1h])) > 30
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Jobs of {{ $labels.namespace }} were preempted more than 30 times in an hour."
