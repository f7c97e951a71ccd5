global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lookonce
    static_configs:
      - targets: ["lookonce:8000"]
    # Found by name, so that it is no target, rather than a failing one, without the gpu profile.
    dns_sd_configs:
      - {names: [lookonce-gpu], type: A, port: 8000}
