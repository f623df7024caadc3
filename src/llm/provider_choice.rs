//! Decides which provider a block of settings means, and which key it gets. A key is sent only to the service
//! that it is for.

use hermes_actors::model::secret::Secret;
use reqwest::Url;

use super::address;
use super::providers::{CUSTOM, PROVIDERS, Provider, login_advice, named};
use crate::config::Config;
use crate::config::node::Node;
use crate::problems::{Problems, nearest};

/// The prefixes of the tokens that a login to Claude leaves in `ANTHROPIC_TOKEN`.
const CLAUDE_LOGIN_TOKENS: &[&str] = &["sk-ant-oat", "eyJ", "cc-"];

pub(super) struct ProviderChoice {
    pub provider: &'static Provider,
    /// The name of a provider that we do not list. It is treated as `custom`, with variables of its own.
    unlisted: Option<String>,
}

impl ProviderChoice {
    /// `is_defined` says whether `providers` has an entry with the name that `node` gives.
    pub fn read(
        node: &Node,
        url: Option<&str>,
        is_defined: bool,
        config: &Config,
        problems: &Problems,
    ) -> Result<Self, String> {
        let listed = |provider| Ok(Self { provider, unlisted: None });
        let written = node.get("provider").or(config.variable("HERMES_INFERENCE_PROVIDER", problems)).text();
        let name = written.unwrap_or_default().to_lowercase();
        if matches!(name.as_str(), "" | "auto") {
            let why_none = "no model is set up: add model.provider and model.default to config.yaml";
            return listed(automatic(url, config).ok_or(why_none)?);
        }
        if let Some(provider) = named(&name).or(is_defined.then_some(&CUSTOM)) {
            return listed(provider);
        }
        if let Some(endpoint) = name.strip_prefix("custom:") {
            return Err(format!("'{endpoint}' is in neither providers nor custom_providers"));
        }
        let choice = Self { provider: &CUSTOM, unlisted: Some(name.clone()) };
        let has_url = url.is_some() || config.env.is_set(&choice.url_variable());
        // Python Hermes writes an address for these too, so only a key shows that no login is meant.
        let has_key = node.get("api_key").is_used() || node.get("key_env").is_used();
        match login_advice(&name) {
            Some(advice) if !(has_url && has_key) => {
                Err(format!("provider {name} needs a login, which is not supported: {advice}"))
            }
            _ if has_url => Ok(choice),
            _ => {
                let meant = nearest(&name, PROVIDERS.iter().map(Provider::name));
                let guess = meant.map(|meant| format!("Did you mean '{meant}'? ")).unwrap_or_default();
                Err(format!(
                    "'{name}' is not a provider that is known by name. {guess}For any other, set base_url to its address"
                ))
            }
        }
    }

    pub fn url_variable(&self) -> String {
        self.own_variable("BASE_URL").unwrap_or_else(|| self.provider.url_variable.into())
    }

    /// Returns a variable of an unlisted provider, such as `MY_HOST_API_KEY` for `my-host`.
    fn own_variable(&self, ending: &str) -> Option<String> {
        let name = self.unlisted.as_ref()?.to_uppercase();
        Some(format!("{}_{ending}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")))
    }

    /// Returns the key from the first variable that is set: `key_env`, then the provider's variables, then the
    /// one named after the host.
    pub fn key(
        &self,
        key_env: Option<String>,
        base_url: &str,
        config: &Config,
        problems: &Problems,
    ) -> Result<Option<Secret>, String> {
        let usual = self.provider.keys.iter().map(ToString::to_string).chain(self.own_variable("API_KEY"));
        let mut names = key_env.into_iter().chain(usual).chain(vendor_variable(base_url));
        let Some((key, name)) =
            names.find_map(|name| Some((config.variable(&name, problems).secret()?, name)))
        else {
            return Ok(None);
        };
        if name == "ANTHROPIC_TOKEN"
            && CLAUDE_LOGIN_TOKENS.iter().any(|start| key.expose().starts_with(start))
        {
            return Err(
                "ANTHROPIC_TOKEN is from a login, which is not supported: add ANTHROPIC_API_KEY to .env"
                    .into(),
            );
        }
        Ok(Some(key))
    }

    /// Returns an error message if the provider needs a key at this address.
    pub fn missing_key(&self, base_url: &str) -> Option<String> {
        let Provider { keys, base_url: usual, .. } = self.provider;
        let is_hosted = base_url.starts_with("https") && (base_url == *usual || address::is_azure(base_url));
        let variable = keys.first().filter(|_| is_hosted)?;
        let name = self.provider.name();
        let of_login = if name == "nous" { ", since its login is not supported" } else { "" };
        Some(format!("{name} needs a key{of_login}: add {variable} to .env"))
    }
}

fn automatic(url: Option<&str>, config: &Config) -> Option<&'static Provider> {
    if let Some(url) = url {
        let is_azure_host = address::authority(url).ends_with(".azure.com") && address::is_azure(url);
        let at_url = PROVIDERS.iter().find(|provider| provider.base_url == url);
        return at_url.or(named("azure-foundry").filter(|_| is_azure_host)).or(Some(&CUSTOM));
    }
    let is_set = |variable: &&str| config.env.is_set(variable);
    PROVIDERS.iter().find(|provider| match provider.name() {
        "custom" => is_set(&provider.url_variable),
        // OpenRouter's second variable is `OPENAI_API_KEY`, which must select OpenAI.
        "openrouter" => provider.keys.first().is_some_and(is_set),
        _ => provider.keys.iter().any(is_set),
    })
}

/// In a host such as `llm.example.co.uk`, these name no vendor.
const SECOND_LEVEL_SUFFIXES: [&str; 9] = ["ac", "co", "com", "edu", "gov", "ne", "net", "or", "org"];

/// Derives a variable from the host, such as `GROQ_API_KEY` for `https://api.groq.com`. A listed provider's key
/// is used only at that provider's own host.
fn vendor_variable(base_url: &str) -> Option<String> {
    let url = Url::parse(base_url).ok()?;
    let host = url.domain()?;
    let vendor = host.rsplit('.').skip(1).find(|label| !SECOND_LEVEL_SUFFIXES.contains(label))?;
    let variable = format!("{}_API_KEY", vendor.to_uppercase().replace('-', "_"));
    let owners: Vec<_> =
        PROVIDERS.iter().filter(|provider| provider.keys.contains(&variable.as_str())).collect();
    let is_allowed =
        owners.is_empty() || owners.iter().any(|owner| address::authority(owner.base_url) == host);
    is_allowed.then_some(variable)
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
        assert_eq!(vendor_variable("https://llm.example.co.uk/v1").as_deref(), Some("EXAMPLE_API_KEY"));
    }
}
