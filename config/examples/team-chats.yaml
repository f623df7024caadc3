# Alerts to two teams' chats, with a push notification if either fails. .env holds SLACK_BOT_TOKEN,
# SLACK_APP_TOKEN, MATRIX_HOMESERVER, MATRIX_ACCESS_TOKEN, NTFY_TOPIC and ALERTS_SECRET.
platforms:
  webhook:
    extra:
      routes:
        alerts:
          preset: alertmanager
          secret: ${ALERTS_SECRET}
          deliver: [slack:C0123ABCD, "matrix:#ops:example.org"]
          fallback: ntfy
          deliver_only: true
          mirror_to_session: true
          on_update: edit
