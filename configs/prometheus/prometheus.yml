global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: broomd
    static_configs:
      - targets: ["127.0.0.1:9570"]
    # For a daemon with `keys:`
    # authorization: {credentials_file: /etc/broomd/keys/http.token}
