# Messages go out as the template makes them. No model is needed or called.
platforms:
  webhook:
    extra:
      routes:
        deploys:
          secret: ${DEPLOYS_SECRET}
          prompt: "**{service}** {version} is live. [Changes]({url})"
          deliver: telegram
          deliver_only: true
          deliver_extra:
            chat_id: ${RELEASES_CHAT}
            message_thread_id: 42   # a forum topic
