//! The services that need no address.

pub(super) struct Provider {
    /// The first is its own, and the rest are aliases.
    pub names: &'static [&'static str],
    /// Variables, in the order in which they are tried.
    pub keys: &'static [&'static str],
    pub base_url: &'static str,
    pub url_variable: &'static str,
}

const fn provider(
    names: &'static [&'static str],
    keys: &'static [&'static str],
    base_url: &'static str,
    url_variable: &'static str,
) -> Provider {
    Provider { names, keys, base_url, url_variable }
}

/// `auto` takes the first whose own key is set, and those that speak chat completions before the others.
pub(super) const PROVIDERS: &[Provider] = &[
    provider(
        &["openrouter"],
        &["OPENROUTER_API_KEY", "OPENAI_API_KEY"],
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
    ),
    provider(&["openai-api", "openai"], &["OPENAI_API_KEY"], "https://api.openai.com/v1", "OPENAI_BASE_URL"),
    provider(
        &["gemini", "google"],
        &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
    ),
    provider(&["deepseek"], &["DEEPSEEK_API_KEY"], "https://api.deepseek.com/v1", "DEEPSEEK_BASE_URL"),
    provider(&["xai", "grok"], &["XAI_API_KEY"], "https://api.x.ai/v1", "XAI_BASE_URL"),
    provider(
        &["zai", "glm"],
        &["GLM_API_KEY", "ZAI_API_KEY", "Z_AI_API_KEY"],
        "https://api.z.ai/api/paas/v4",
        "GLM_BASE_URL",
    ),
    provider(
        &["kimi-coding", "kimi", "moonshot"],
        &["KIMI_API_KEY", "KIMI_CODING_API_KEY"],
        "https://api.moonshot.ai/v1",
        "KIMI_BASE_URL",
    ),
    provider(
        &["alibaba"],
        &["DASHSCOPE_API_KEY"],
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_BASE_URL",
    ),
    provider(&["nvidia"], &["NVIDIA_API_KEY"], "https://integrate.api.nvidia.com/v1", "NVIDIA_BASE_URL"),
    provider(&["ollama-cloud"], &["OLLAMA_API_KEY"], "https://ollama.com/v1", "OLLAMA_BASE_URL"),
    provider(&["huggingface", "hf"], &["HF_TOKEN"], "https://router.huggingface.co/v1", "HF_BASE_URL"),
    provider(
        &["anthropic", "claude"],
        &["ANTHROPIC_API_KEY", "ANTHROPIC_TOKEN"],
        "https://api.anthropic.com/v1",
        "ANTHROPIC_BASE_URL",
    ),
    provider(&["minimax"], &["MINIMAX_API_KEY"], "https://api.minimax.io/anthropic/v1", "MINIMAX_BASE_URL"),
    provider(&["lmstudio"], &["LM_API_KEY"], "http://127.0.0.1:1234/v1", "LM_BASE_URL"),
    provider(&["ollama"], &[], "http://127.0.0.1:11434/v1", "CUSTOM_BASE_URL"),
    provider(&["llamacpp"], &[], "http://127.0.0.1:8080/v1", "CUSTOM_BASE_URL"),
    provider(&["vllm"], &[], "http://127.0.0.1:8000/v1", "CUSTOM_BASE_URL"),
    provider(&["custom"], &[], "", "CUSTOM_BASE_URL"),
];

/// Providers of Python Hermes that speak something else, or need a login.
pub(super) const OTHER_PROVIDERS: &[&str] = &["nous", "openai-codex", "bedrock", "copilot"];

pub(super) fn named(name: &str) -> Option<&'static Provider> {
    PROVIDERS.iter().find(|provider| provider.names.contains(&name))
}
