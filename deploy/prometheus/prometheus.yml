global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lookonce
    # The cameras' metrics need the server's API key, if it has one. Compose writes it to this
    # file. Without Compose, name a file of your own.
    authorization: {credentials_file: ../api_key}
    static_configs:
      - targets: ["lookonce:8000"]
    # Found by name, so that it is no target, rather than a failing one, without the gpu profile.
    dns_sd_configs:
      - {names: [lookonce-gpu], type: A, port: 8000}
    # A target's address may change. `LookonceDown` knows by this name that it has gone for good.
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: dns_name}
