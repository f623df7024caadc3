# Settings of one profile. It borrows nothing from another: its keys and tokens go in the .env beside this file.
# Its routes are kept by the gateway that serves it. Add one with: hermes -p NAME webhook subscribe ROUTE

# The model writes summaries and answers questions. Without one, alerts go out as they came.
# model:
#   provider: openrouter        # or openai, gemini, deepseek, ollama, llamacpp, custom, ...
#   default: openrouter/auto    # the model's name
#   # base_url: http://localhost:11434/v1
