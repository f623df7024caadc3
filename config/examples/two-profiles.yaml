# One gateway serves two profiles, each with its own bot, model and conversations.
# Make the second with: hermes profile create work
model:
  provider: ollama
  default: llama3.2

gateway:
  multiplex_profiles: true

platforms:
  webhook:
    extra:
      routes:
        home-lab:   # /webhooks/home-lab
          secret: ${HOME_LAB_SECRET}
          prompt: "Summarize this in one sentence: {payload}"
          deliver: telegram
          mirror_to_session: true
        builds:     # /p/work/webhooks/builds
          secret: ${BUILDS_SECRET}
          profile: work
          prompt: "Summarize this in one sentence: {payload}"
          deliver: local
          mirror_to_session: true
