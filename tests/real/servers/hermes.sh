# shellcheck shell=bash
# The gateway under test, and the commands that a person would use beside it.

# How the gateway says that it is sending an event without the model's help.
export FALLBACK_NOTICE='model was unavailable'

hermes() { timeout --foreground 180 "$HERMES_BIN" "$@"; }

# hermes_start MODEL_URL MODEL_KEY <ROUTES: starts it in a new home. ROUTES is the YAML under `routes:`.
# Sets HERMES_HOME and HERMES_URL.
hermes_start() {
  local port admin_port
  free_port port
  free_port admin_port
  HERMES_HOME=$(mktemp -d "$SCRATCH/home.XXXXXX")
  export HERMES_HOME
  HERMES_URL=http://127.0.0.1:$port
  cat >"$HERMES_HOME/config.yaml" <<YAML
model:
  provider: custom
  default: smol
  base_url: "$1/v1"
  api_key: "$2"
  context_length: 4096
  max_tokens: 96
admin: {port: $admin_port}
platforms:
  webhook:
    enabled: true
    extra:
      host: 127.0.0.1
      port: $port
      routes:
$(sed 's/^/        /')
YAML
  start hermes "$HERMES_BIN" gateway run
  wait_for "hermes to be ready" http "$HERMES_URL/health"
}

hermes_stop() { stop hermes || fail "hermes exited with status $? on SIGTERM"; }

# hermes_say TEXT: prints the answer.
hermes_say() { hermes chat <<<"$1"; }

hermes_history() { hermes chat --history </dev/null; }

# hermes_history_holds TEXT
hermes_history_holds() { [[ $(hermes_history) == *"$1"* ]]; }

hermes_history_has_messages() { [[ -n $(hermes_history) ]]; }
