# For a Prometheus that runs without the operator. The alerts select the job by this name.
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: podfit
    kubernetes_sd_configs:
      - role: endpoints
        namespaces:
          names: [podfit]
    relabel_configs:
      - source_labels: [__meta_kubernetes_service_name]
        regex: podfit-metrics
        action: keep
      - source_labels: [__meta_kubernetes_endpoint_port_name]
        regex: metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
