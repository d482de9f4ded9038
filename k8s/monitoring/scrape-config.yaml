# For a Prometheus that runs in the cluster without the operator. Merge this into its configuration.
rule_files: [paddle-rules.yaml]
scrape_configs:
  - job_name: paddlecloud
    scrape_interval: 30s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [paddle-system, paddle-controller]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: paddle-(proxy|controller);metrics
        action: keep
      # The alerts and the dashboard expect the jobs paddle-proxy and paddle-controller.
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        target_label: job
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
