# shellcheck shell=bash
# Prometheus Alertmanager, sending every alert to one webhook.

alertmanager_install() { apt_install prometheus-alertmanager; }

# alertmanager_start WEBHOOK_URL BEARER_TOKEN
alertmanager_start() {
  alertmanager_run <<YAML
route: {receiver: hermes, group_by: [alertname], group_wait: 0s}
receivers:
  - name: hermes
    webhook_configs:
      - url: "$1"
        http_config: {authorization: {credentials: "$2"}}
YAML
}

# alertmanager_run <CONFIG. Sets ALERTMANAGER_URL.
alertmanager_run() {
  local port folder
  free_port port
  folder=$(mktemp -d "$SCRATCH/alertmanager.XXXXXX")
  ALERTMANAGER_URL=http://127.0.0.1:$port
  cat >"$folder/config.yml"
  # An empty cluster address turns off gossip, which would listen on every interface.
  start alertmanager prometheus-alertmanager --config.file="$folder/config.yml" \
    --storage.path="$folder/data" --cluster.listen-address= \
    --web.listen-address="127.0.0.1:$port" --web.external-url="$ALERTMANAGER_URL"
  wait_for "Alertmanager to be ready" http "$ALERTMANAGER_URL/-/ready"
}

# alertmanager_fire NAME SUMMARY
alertmanager_fire() {
  amtool --alertmanager.url="$ALERTMANAGER_URL" alert add "$1" --annotation="summary=$2"
}

# alertmanager_post ALERTS: a JSON list, as Prometheus sends it.
alertmanager_post() { http --json "$1" "$ALERTMANAGER_URL/api/v2/alerts"; }
