apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: paddlecloud
spec:
  # The alerts and the dashboard expect the jobs paddle-proxy and paddle-controller.
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    matchNames: [paddle-system, paddle-controller]
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [paddle-proxy, paddle-controller]}
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      # Without this, the controller's own namespace would replace each tenant's in the label `namespace`.
      honorLabels: true
