//! `hermes demo`, which sends an alert through a real gateway, acks it and asks about it, all in a temporary home.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use hermes_actors::model::agent::history::{Role, joined};
use hermes_actors::model::event::Question;
use hermes_actors::model::session::Session;
use hermes_actors::ports::ModelErrorKind;
use hermes_actors::runner::Preview;
use serde_json::json;

use super::chat::{LocalChat, PROMPT, print_item, typed_lines};
use super::{output, webhook};
use crate::app::Gateway;
use crate::app::plan::Plan;
use crate::home::Home;
use crate::home::files;
use crate::inspect::trial::Trial;
use crate::llm;
use crate::llm::Endpoint;
use crate::net::Clients;
use crate::platforms;
use crate::platforms::local::{self, MAIN_CHAT};
use crate::problems::Problems;

const ROUTE: &str = "ci-alerts";
const QUESTION: &str = "Which build failed, and is anyone on it?";
/// The model to use for each of these providers. The first model that they list cannot chat, or costs a lot.
const DEFAULT_MODELS: [(&str, &str); 4] = [
    ("openrouter", "openrouter/auto"),
    ("openai-api", "gpt-4o-mini"),
    ("gemini", "gemini-flash-latest"),
    ("deepseek", "deepseek-chat"),
];

#[derive(Args)]
pub struct DemoArgs {
    /// The URL of an OpenAI-compatible server, such as http://localhost:11434/v1. If the server needs a key, set
    /// MODEL_API_KEY.
    /// Without this flag, the demo looks for a provider's key in the environment, such as OPENROUTER_API_KEY
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// The model to ask. Default: the first model that the server lists
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

pub async fn run(options: DemoArgs) -> Result<()> {
    let folder =
        tempfile::Builder::new().prefix("hermes-demo-").tempdir().context("cannot make a scratch folder")?;
    let home = Home::at(folder.path().into());
    let mut plan = plan(&home, &options)?;
    let mut model = None;
    if let Some(Ok(endpoint)) = plan.profiles.first_mut().map(|profile| &mut profile.model) {
        choose_model(endpoint).await?;
        model = Some(endpoint.model.clone());
    }
    let gateway = crate::admin::start_gateway(plan)?;
    let outcome = tokio::select! { outcome = walk_through(&home, &gateway, model) => outcome,
        _ = tokio::signal::ctrl_c() => return Ok(()),
    };
    gateway.stop().await;
    outcome
}

fn plan(home: &Home, options: &DemoArgs) -> Result<Plan> {
    ensure!(
        options.model_url.as_ref().is_none_or(|url| url.starts_with("http")),
        "--model-url must start with http:// or https://"
    );
    let route = json!({
        "secret": files::fresh_secret()?,
        "prompt": "Build {build} failed on {branch}: {reason}",
        "deliver": local::NAME,
        "deliver_only": true,
        "mirror_to_session": true,
        "alert": {"key": "{branch}", "title": "The build of {branch} fails", "resolved_when": {"field": "reason", "exists": false}},
    });
    // Every other platform is turned off, since the environment may hold a real bot's token.
    let others = platforms::names().into_iter().filter(|name| *name != local::NAME);
    let mut blocks: serde_json::Value = others.map(|name| (name, json!({"enabled": false}))).collect();
    blocks["webhook"] = json!({"host": "127.0.0.1", "routes": {ROUTE: route}});
    let config = json!({
        "model": {"base_url": options.model_url, "default": options.model, "api_key": "${MODEL_API_KEY:-}"},
        "platforms": blocks,
    });
    files::replace(&home.config(), &config.to_string())?;
    // These variables override any that the shell has set for a real gateway.
    files::replace(
        &home.dotenv(),
        &format!("WEBHOOK_ENABLED=true\nWEBHOOK_PORT=0\nLOCAL_HOME_CHANNEL={MAIN_CHAT}\n"),
    )?;
    let problems = Problems::default();
    let plan = Plan::read(home, &problems);
    problems.into_result()?;
    Ok(plan)
}

async fn choose_model(endpoint: &mut Endpoint) -> Result<()> {
    if !endpoint.model.is_empty() {
        return Ok(());
    }
    endpoint.model = match DEFAULT_MODELS.iter().find(|(provider, _)| *provider == endpoint.provider) {
        Some((_, model)) => (*model).into(),
        None => match llm::first_listed(endpoint, &Clients::default().get(&endpoint.path)?).await {
            Ok(model) => model,
            // A server with only one model may have no list of models. Such a server accepts any name.
            Err(error) if matches!(error.kind, ModelErrorKind::Lasting | ModelErrorKind::BadRequest) => {
                "default".into()
            }
            Err(error) => bail!("the model's server does not answer: {}", error.reason),
        },
    };
    Ok(())
}

async fn walk_through(home: &Home, gateway: &Gateway, model: Option<String>) -> Result<()> {
    let served = webhook::Served::read(home)?;
    let route = served.route(ROUTE)?;
    say!("1. A gateway is running in a scratch home, {}.", home.folder().display());
    say!("   Its route '{ROUTE}' delivers to the built-in chat, with mirror_to_session: true.\n");
    let (mut chat, _) = LocalChat::enter(home, MAIN_CHAT).await?;
    chat.open_session().await?;

    let event = json!({"build": fastrand::u32(1000..10_000), "branch": "main", "reason": "the linker ran out of memory"});
    say!("2. A CI service posts a signed event.\n\nPOST {}\n  {event}", served.local_url(&route));
    let trial = Trial::new(&route, Some(&event.to_string()), Some("build"), &[], None)?;
    let (status, answer) = webhook::post(&served, &trial).await?;
    say!("{status}\n  {answer}\n");
    ensure!(status.is_success(), "the gateway refused the event");

    say!("3. It arrives in the chat, as an alert that nobody has yet.\n");
    for item in chat.new_messages().await? {
        print_item(&item);
    }

    say!("4. Someone takes it.\n\nyou:\n  /ack\n");
    say!("hermes:\n{}\n", output::indented(&chat.ask("/ack").await?.unwrap_or_default()));

    say!("5. Someone asks about it.\n\nyou:\n  {QUESTION}\n");
    match &model {
        Some(model) => {
            say!("hermes ({model}):\n{}\n", output::indented(&chat.ask(QUESTION).await?.unwrap_or_default()))
        }
        None => {
            say!(
                "No model is set up, so there is no answer. A model would get the alert and the ack with the question:\n"
            );
            show_turns(home, gateway, QUESTION).await?;
            say!(
                "For a real answer, add --model-url URL, or set a key such as OPENROUTER_API_KEY or OPENAI_API_KEY."
            );
        }
    }
    say!("To set up a gateway of your own, run hermes init, or follow docs/guides/first-alert.md.");
    if !io::stdin().is_terminal() {
        return Ok(());
    }
    say!("While the demo runs, its console is at {}\n", super::console::link(home).await?);
    say!("Ask more, or press Ctrl-D to end the demo.\n");
    if model.is_some() {
        return chat.converse().await;
    }
    let mut typed = typed_lines();
    output::write_result(PROMPT);
    while let Some(question) = typed.recv().await {
        say!("A model would get:\n");
        show_turns(home, gateway, &question).await?;
        output::write_result(PROMPT);
    }
    say!();
    Ok(())
}

async fn show_turns(home: &Home, gateway: &Gateway, question: &str) -> Result<()> {
    let session = Session { place: local::place(&home.profile, MAIN_CHAT), member: None };
    let question = Question {
        session,
        speaker: None,
        text: question.into(),
        quote: None,
        files: Default::default(),
        untrusted: false,
        under: None,
    };
    let pipeline = gateway.leader.pipeline().context("the gateway has stopped")?;
    let turns = joined(pipeline.runner.send(Preview(question)).await??);
    for turn in turns.iter().filter(|turn| turn.role != Role::System) {
        say!("{}:\n{}\n", turn.role.word(), output::indented(&turn.text));
    }
    Ok(())
}
