//! The `model:` block.

use hermes_actors::model::secret::Secret;
use reqwest::Url;

use super::providers::{OTHER_PROVIDERS, PROVIDERS, Provider, named};
use crate::config::Config;
use crate::config::node::Node;
use crate::config::problems::{Problems, suggestion};
use crate::net::{self, Path};

/// Small enough for most models. One that takes less says so, and is sent less.
const DEFAULT_CONTEXT_TOKENS: usize = 32_768;

#[derive(Clone)]
pub struct Endpoint {
    pub provider: &'static str,
    /// Empty where the settings name none.
    pub model: String,
    pub base_url: String,
    pub key: Option<Secret>,
    pub context_tokens: usize,
    pub max_tokens: Option<usize>,
    pub path: Path,
}

/// The error says why there is no model. That stops no start, since alerts go out without one.
pub fn configure(config: &Config, problems: &Problems) -> Result<Endpoint, String> {
    let node = config.root(problems).get("model");
    let is_map = node.is_map() || !node.is_set();
    let name =
        if is_map { node.get("default").or(node.get("model")).or(node.get("name")) } else { node.clone() };
    let unusable = |at: &Node, reason: String| {
        if node.is_used() {
            at.warn(format!("{reason}. Until then, alerts go out as they came and questions get no answer"));
        }
        reason
    };
    let endpoint = named_endpoint(&node, config, problems);
    let setting = |names: &[&str]| {
        let of_endpoint = endpoint.iter().flat_map(|endpoint| names.iter().map(|name| endpoint.get(name)));
        of_endpoint.fold(node.get(names[0]), Node::or)
    };
    let written_url = setting(&["base_url", "api", "url"]).url();
    let provider = match named("custom").filter(|_| endpoint.is_some()) {
        Some(custom) => custom,
        None => provider(&node, written_url.is_some(), config, problems)
            .map_err(|why| unusable(&node.get("provider"), why))?,
    };
    let mode = setting(&["api_mode", "transport"]);
    if let Some(other) = mode.text().filter(|mode| !["chat_completions", "openai_chat"].contains(&&**mode)) {
        return Err(unusable(&mode, format!("api_mode {other} is not supported: use chat_completions")));
    }
    let base_url = written_url.or_else(|| config.variable(provider.url_variable, problems).url());
    let base_url = normalized(base_url.as_deref().unwrap_or(provider.base_url));
    if base_url.is_empty() {
        return Err(unusable(&node, "set model.base_url to the server's address".into()));
    }
    let key = setting(&["api_key"]).secret().or_else(|| {
        let usual = provider.keys.iter().map(ToString::to_string).chain(vendor_variable(&base_url));
        setting(&["key_env"])
            .text()
            .into_iter()
            .chain(usual)
            .find_map(|name| config.variable(&name, problems).secret())
    });
    if let (None, Some(variable), true) =
        (&key, provider.keys.first(), base_url.starts_with("https") && base_url == provider.base_url)
    {
        return Err(unusable(&node, format!("{} needs a key: add {variable} to .env", provider.names[0])));
    }
    if key.as_ref().is_some_and(|key| !key.expose().chars().all(|c| c.is_ascii_graphic() || c == ' ')) {
        return Err(unusable(
            &node,
            "the model's key holds a line break or another stray character: paste it again".into(),
        ));
    }
    let model = name.or(setting(&["default_model", "model"])).text();
    if model.is_none() && !matches!(provider.names[0], "custom" | "llamacpp") {
        node.get("default").warn(format!("not set, but {} needs the name of a model", provider.names[0]));
    }
    Ok(Endpoint {
        provider: provider.names[0],
        model: model.unwrap_or_default(),
        path: if net::is_loopback(&base_url) {
            Path::direct(&base_url)
        } else {
            Path::read(&base_url, None, config, problems)
        },
        base_url,
        key,
        context_tokens: node
            .get("context_length")
            .number(256..=100_000_000)
            .unwrap_or(DEFAULT_CONTEXT_TOKENS),
        max_tokens: node.get("max_tokens").number(1..=100_000_000),
    })
}

/// The entry of `providers` or `custom_providers` that `provider: custom:NAME` selects.
fn named_endpoint<'a>(node: &Node, config: &'a Config, problems: &'a Problems) -> Option<Node<'a>> {
    let (root, written) = (config.root(problems), node.get("provider").text()?.to_lowercase());
    let wanted = written.strip_prefix("custom:").or(named(&written).is_none().then_some(&written))?;
    let is_wanted = |name: &str| name.to_lowercase().replace(' ', "-") == wanted.replace(' ', "-");
    let in_map = root.get("providers").entries().into_iter().find(|(name, _)| is_wanted(name));
    in_map.map(|(_, endpoint)| endpoint).or_else(|| {
        let mut listed = root.get("custom_providers").items().into_iter();
        listed.find(|endpoint| endpoint.get("name").text().is_some_and(|name| is_wanted(&name)))
    })
}

fn provider(
    node: &Node,
    has_url: bool,
    config: &Config,
    problems: &Problems,
) -> Result<&'static Provider, String> {
    let written = node.get("provider").or(config.variable("HERMES_INFERENCE_PROVIDER", problems)).text();
    let name = written.unwrap_or_default().to_lowercase();
    if matches!(name.as_str(), "" | "auto") {
        return automatic(node, has_url, config)
            .ok_or_else(|| "no model is set up: add model.provider and model.default to config.yaml".into());
    }
    named(&name).ok_or_else(|| {
        let known: Vec<_> = PROVIDERS.iter().map(|provider| provider.names[0]).collect();
        if let Some(endpoint) = name.strip_prefix("custom:") {
            format!("'{endpoint}' is in neither providers nor custom_providers")
        } else if OTHER_PROVIDERS.contains(&name.as_str()) {
            format!("provider {name} is not supported: use one of {}", known.join(", "))
        } else {
            format!("'{name}' is not a provider. {}", suggestion(&name, &known).trim_end_matches('?'))
        }
    })
}

/// A key goes only to the service that it is for.
fn automatic(node: &Node, has_url: bool, config: &Config) -> Option<&'static Provider> {
    if has_url {
        let url = node.get("base_url").url()?;
        return PROVIDERS.iter().find(|provider| provider.base_url == url).or(named("custom"));
    }
    let has_own_key = |provider: &&Provider| {
        let own =
            provider.keys.iter().filter(|key| provider.names[0] != "openrouter" || **key != "OPENAI_API_KEY");
        own.into_iter().any(|key| config.env.get(key).is_some())
    };
    PROVIDERS.iter().find(has_own_key).or(config.env.get("CUSTOM_BASE_URL").and(named("custom")))
}

/// Takes the address as people paste it: the bare server, or the whole endpoint.
fn normalized(url: &str) -> String {
    match Url::parse(url) {
        _ if let Some(base) = url.strip_suffix("/chat/completions") => base.into(),
        Ok(parsed) if parsed.path() == "/" => format!("{url}/v1"),
        Ok(parsed) if parsed.path() == "/v1beta" => format!("{url}/openai"),
        _ => url.into(),
    }
}

/// `GROQ_API_KEY` for `https://api.groq.com`. A provider that we know gets its key only at its own host.
fn vendor_variable(base_url: &str) -> Option<String> {
    let url = Url::parse(base_url).ok()?;
    let host = url.domain()?;
    let variable = format!("{}_API_KEY", host.rsplit('.').nth(1)?.to_uppercase().replace('-', "_"));
    let mut owners =
        PROVIDERS.iter().filter(|provider| provider.keys.contains(&variable.as_str())).peekable();
    (owners.peek().is_none() || owners.any(|owner| owner.base_url.split('/').nth(2) == Some(host)))
        .then_some(variable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_derived_only_for_its_own_vendor() {
        let urls = [
            "https://api.groq.com/openai/v1",
            "https://api.openai.com/v1",
            "https://openai.example/v1",
            "http://127.0.0.1/v1",
        ];
        assert_eq!(
            urls.map(vendor_variable),
            [Some("GROQ_API_KEY".into()), Some("OPENAI_API_KEY".into()), None, None]
        );
    }

    #[test]
    fn pasted_addresses_reach_the_same_endpoint() {
        for url in [
            "http://localhost:11434",
            "http://localhost:11434/v1",
            "http://localhost:11434/v1/chat/completions",
        ] {
            assert_eq!(normalized(url), "http://localhost:11434/v1");
        }
    }
}
