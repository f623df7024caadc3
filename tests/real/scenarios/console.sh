# shellcheck shell=bash
# In a real browser, someone signs in, finds a failed delivery, replays it, and asks the model about it.
# The steps are in browser/console.js.
needs llama chromium

llama_start
hermes_start "$LLAMA_URL" "$LLAMA_KEY" <<<'{}'

tokens=$(llama_tokens_written)
chromium_drive console.js
llama_expect_tokens_since "$tokens"
hermes_stop
