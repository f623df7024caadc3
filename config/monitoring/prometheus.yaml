# Scrapes a gateway on this host: prometheus --config.file=prometheus.yaml. See docs/metrics.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

# Give Alertmanager a receiver that is not hermes: see alerts.yaml.
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: hermes # The rules and the dashboard rely on this name.
    static_configs:
      - targets: ["127.0.0.1:9644"] # admin.host and admin.port
    # A listener beyond loopback needs a copy of admin.token. It gives full access, so put TLS in front.
    # scheme: https
    # authorization:
    #   credentials_file: /etc/prometheus/hermes-admin.token
