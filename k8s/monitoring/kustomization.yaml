# For the Prometheus operator: kubectl apply -k k8s/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: paddle-controller
labels:
  - pairs:
      app.kubernetes.io/part-of: paddlecloud
      # kube-prometheus-stack reads only the objects that name its Helm release.
      # release: kube-prometheus-stack
resources:
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: paddle-dashboard
    files: [paddlecloud.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      # Grafana's sidecar loads the ConfigMaps that have this label.
      labels: {grafana_dashboard: "1"}
