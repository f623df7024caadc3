//! The `model:` block, its fallbacks, and the models that routes and jobs name.

use hermes_actors::model::kit::ModelChoice;
use hermes_actors::model::secret::Secret;
use reqwest::Url;
use serde_json::{Map, Value, json};

use super::Api;
use super::providers::{OTHER_PROVIDERS, PROVIDERS, Provider, named};
use crate::config::Config;
use crate::config::node::Node;
use crate::config::problems::{Problems, suggestion};
use crate::net::{Headers, Path};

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
    pub api: Api,
    pub headers: Headers,
    /// Laid over each request.
    pub extra_body: Map<String, Value>,
}

impl Endpoint {
    pub fn name(&self) -> &str {
        if self.model.is_empty() { self.provider } else { &self.model }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.key.iter().chain(&self.headers.secrets)
    }
}

/// The error says why there is no model. That stops no start, since alerts go out without one.
pub fn primary(config: &Config, problems: &Problems) -> Result<Endpoint, String> {
    let node = config.root(problems).get("model");
    endpoint(&node, config, problems).map_err(|(at, reason)| {
        if node.is_used() {
            at.warn(format!("{reason}. Until then, alerts go out as they came and questions get no answer"));
        }
        reason
    })
}

/// In order, and each once.
pub fn fallbacks(config: &Config, problems: &Problems) -> Vec<Endpoint> {
    let (root, mut all) = (config.root(problems), Vec::<Endpoint>::new());
    for entry in ["fallback_providers", "fallback_model"]
        .iter()
        .flat_map(|key| root.get(key).items())
        .filter(Node::is_used)
    {
        let read = match entry.get("provider").is_used() || entry.get("base_url").is_used() {
            true => endpoint(&entry, config, problems),
            false => Err((entry.clone(), "it needs a provider and a model, each under its own key".into())),
        };
        match read {
            Ok(new)
                if all.iter().any(|it| {
                    (&it.base_url, &it.model, &it.key) == (&new.base_url, &new.model, &new.key)
                }) => {}
            Ok(new) => all.push(new),
            Err((at, reason)) => at.warn(format!("this fallback is left out: {reason}")),
        }
    }
    all
}

/// A name alone is another model at the profile's own endpoint.
pub fn chosen(choice: &ModelChoice, config: &Config) -> Result<Endpoint, String> {
    let (ModelChoice { model, provider, base_url }, problems) = (choice, Problems::default());
    let own = primary(config, &problems);
    let is_own = |name: &String| {
        let written = config.root(&problems).get("model").get("provider").text().unwrap_or_default();
        name.eq_ignore_ascii_case(&written)
            || name == "auto"
            || own
                .as_ref()
                .is_ok_and(|own| named(&name.to_lowercase()).is_some_and(|it| it.names[0] == own.provider))
    };
    let is_at_own = |url: &String| {
        own.as_ref().is_ok_and(|own| own.base_url == normalized(url.trim_end_matches('/'), own.api))
    };
    if provider.as_ref().is_none_or(is_own) && base_url.as_ref().is_none_or(is_at_own) {
        return own.map(|own| Endpoint { model: model.clone().unwrap_or(own.model.clone()), ..own });
    }
    let written = json!({"default": model, "provider": provider, "base_url": base_url});
    endpoint(&Node::root(&written, config.home.config(), &config.env, &problems), config, &problems)
        .map_err(|(_, why)| why)
}

/// The keys of the named endpoints, which routes and jobs may choose at any time.
pub fn named_secrets(config: &Config) -> Vec<Secret> {
    let problems = Problems::default();
    let choice =
        |(name, _)| ModelChoice { provider: Some(format!("custom:{name}")), ..ModelChoice::default() };
    let endpoints =
        named_endpoints(config, &problems).into_iter().filter_map(|it| chosen(&choice(it), config).ok());
    endpoints.flat_map(|endpoint| endpoint.secrets().cloned().collect::<Vec<_>>()).collect()
}

/// The error comes with the key that is at fault.
fn endpoint<'a>(
    node: &Node<'a>,
    config: &'a Config,
    problems: &'a Problems,
) -> Result<Endpoint, (Node<'a>, String)> {
    let is_map = node.is_map() || !node.is_set();
    let name =
        if is_map { node.get("default").or(node.get("model")).or(node.get("name")) } else { node.clone() };
    let endpoint = named_endpoint(node, config, problems);
    let setting = |names: &[&str]| {
        let of_endpoint = endpoint.iter().flat_map(|endpoint| names.iter().map(|name| endpoint.get(name)));
        of_endpoint.fold(node.get(names[0]), Node::or)
    };
    let written_url = setting(&["base_url", "api", "url"]).url();
    let provider = match named("custom").filter(|_| endpoint.is_some()) {
        Some(custom) => custom,
        None => provider(node, written_url.is_some(), config, problems)
            .map_err(|why| (node.get("provider"), why))?,
    };
    let base_url = written_url.or_else(|| config.variable(provider.url_variable, problems).url());
    let base_url = base_url.as_deref().unwrap_or(provider.base_url);
    let mode = setting(&["api_mode", "transport"]);
    let api = match mode.text().as_deref() {
        None => usual_api(provider, base_url),
        Some("chat_completions" | "openai_chat") => Api::ChatCompletions,
        Some("anthropic_messages") => Api::Messages,
        Some(other) => {
            return Err((
                mode,
                format!("api_mode {other} is not supported: use chat_completions or anthropic_messages"),
            ));
        }
    };
    if base_url.is_empty() {
        return Err((node.clone(), "set base_url to the server's address".into()));
    }
    let base_url = normalized(base_url, api);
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
        return Err((node.clone(), format!("{} needs a key: add {variable} to .env", provider.names[0])));
    }
    if key.as_ref().is_some_and(|key| !key.expose().chars().all(|c| c.is_ascii_graphic() || c == ' ')) {
        return Err((
            node.clone(),
            "the model's key holds a line break or another stray character: paste it again".into(),
        ));
    }
    let model = name.or(setting(&["default_model", "model"])).text();
    if model.is_none() && !matches!(provider.names[0], "custom" | "llamacpp") {
        node.get("default").warn(format!("not set, but {} needs the name of a model", provider.names[0]));
    }
    let extra_body = setting(&["extra_body"]).entries().into_iter();
    Ok(Endpoint {
        provider: provider.names[0],
        model: model.unwrap_or_default(),
        path: Path::unless_loopback(&base_url, config, problems),
        base_url,
        key,
        context_tokens: setting(&["context_length"])
            .number(256..=100_000_000)
            .unwrap_or(DEFAULT_CONTEXT_TOKENS),
        max_tokens: setting(&["max_tokens"]).number(1..=100_000_000),
        api,
        headers: Headers::read(&setting(&["extra_headers"])),
        extra_body: extra_body.filter_map(|(key, value)| Some((key.into(), value.raw()?.clone()))).collect(),
    })
}

fn usual_api(provider: &Provider, url: &str) -> Api {
    let is_messages = provider.names[0] == "anthropic"
        || url.contains("//api.anthropic.com") && !url.ends_with("/chat/completions")
        || ["/anthropic", "/anthropic/v1", "/v1/messages"].iter().any(|end| url.ends_with(end));
    if is_messages { Api::Messages } else { Api::ChatCompletions }
}

/// `providers` and `custom_providers`, each with its name.
fn named_endpoints<'a>(config: &'a Config, problems: &'a Problems) -> Vec<(String, Node<'a>)> {
    let root = config.root(problems);
    let in_map = root.get("providers").entries().into_iter().map(|(name, endpoint)| (name.into(), endpoint));
    let listed = root.get("custom_providers").items().into_iter();
    in_map.chain(listed.filter_map(|endpoint| Some((endpoint.get("name").text()?, endpoint)))).collect()
}

/// The one that `provider: custom:NAME` selects.
fn named_endpoint<'a>(node: &Node, config: &'a Config, problems: &'a Problems) -> Option<Node<'a>> {
    let written = node.get("provider").text()?.to_lowercase();
    let wanted = written.strip_prefix("custom:").or(named(&written).is_none().then_some(&written))?;
    let is_wanted = |name: &str| name.to_lowercase().replace(' ', "-") == wanted.replace(' ', "-");
    named_endpoints(config, problems)
        .into_iter()
        .find(|(name, _)| is_wanted(name))
        .map(|(_, endpoint)| endpoint)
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
    let speaking = |api| PROVIDERS.iter().filter(|it| usual_api(it, it.base_url) == api).find(has_own_key);
    speaking(Api::ChatCompletions)
        .or(config.env.get("CUSTOM_BASE_URL").and(named("custom")))
        .or(speaking(Api::Messages))
}

/// Takes the address as people paste it: the bare server, or the whole endpoint.
fn normalized(url: &str, api: Api) -> String {
    match Url::parse(url) {
        _ if api == Api::Messages => {
            format!("{}/v1", url.trim_end_matches("/messages").trim_end_matches("/v1"))
        }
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
            assert_eq!(normalized(url, Api::ChatCompletions), "http://localhost:11434/v1");
        }
        for end in ["", "/v1", "/v1/messages"] {
            let url = format!("https://api.minimax.io/anthropic{end}");
            assert_eq!(
                normalized(&url, usual_api(&PROVIDERS[0], &url)),
                "https://api.minimax.io/anthropic/v1"
            );
        }
    }
}
