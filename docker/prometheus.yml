global:
  scrape_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: isdr
    static_configs:
      - targets: ["worker-1:9100", "worker-2:9100"]
