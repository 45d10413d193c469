# Scrapes one server on this machine: prometheus --config.file=deploy/prometheus.yml
global:
  scrape_interval: 5s

rule_files: [helm/ropewalk/files/alerts.yml]

scrape_configs:
  - job_name: ropewalk
    static_configs:
      - targets: ["localhost:8000"]
