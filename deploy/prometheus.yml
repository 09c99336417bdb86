global:
  scrape_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: longhaul
    # An admin token of the tenant `local`.
    authorization:
      credentials_file: /run/secrets/metrics_token
    dns_sd_configs:
      - { names: [longhaul], type: A, port: 7811 }
