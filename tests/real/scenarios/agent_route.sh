# shellcheck shell=bash
# On a route without deliver_only, the chat gets the model's summary of an alert.
needs llama alertmanager

number=$(random_number)
secret=$(random_secret)
instruction='Summarize this alert in one sentence'

llama_start
hermes_start "$LLAMA_URL" "$LLAMA_KEY" <<YAML
alerts:
  secret: "$secret"
  prompt: "$instruction: {alerts.0.annotations.summary}"
  deliver: local
  deliver_extra: {chat_id: main}
YAML
alertmanager_start "$HERMES_URL/webhooks/alerts" "$secret"

alertmanager_fire BuildFailed "build $number failed on main"
wait_for "a message in the chat" hermes_history_has_messages
chat=$(hermes_history)
note chat "$chat"

llama_expect_tokens_since 0
expect_in "the chat" "$chat" "$number"
expect_not_in "the chat" "$chat" "$FALLBACK_NOTICE"
expect_not_in "the chat" "$chat" "$instruction"
hermes_stop
