# Settings of the hermes gateway. Keys and tokens go in .env, beside this file.
# Routes take effect as soon as you save. For anything else, restart the gateway.
# `hermes config check` names any mistake.

# The model writes summaries and answers questions. Without one, alerts go out as they came.
# model:
#   provider: openrouter        # or anthropic, openai, gemini, deepseek, ollama, llamacpp, custom, ...
#   default: openrouter/auto    # the model's name
#   # base_url: http://localhost:11434/v1

# Past this many tokens in a day, alerts go out with no summary. People are still answered.
# budget: {daily_tokens: 2000000}

gateway:
  # This gateway also serves the profiles that `hermes profile create` makes.
  multiplex_profiles: true
  # Be told once when a chat or the model starts failing, and once when it recovers.
  # notify_failures: telegram

platforms:
  webhook:
    enabled: true
    extra:
      port: 8644
      # Every interface, unless you name one. Behind a reverse proxy:
      # host: 127.0.0.1
      # public_url: https://hooks.example.com

      # `hermes webhook subscribe NAME` adds routes with no editing. They can also be written here:
      # routes:
      #   ci-alerts:
      #     secret: ${CI_ALERTS_SECRET}
      #     prompt: "Say in two lines what failed and why: {payload}"
      #     deliver: telegram
      #     mirror_to_session: true
