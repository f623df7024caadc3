//! `/metrics`: what the actors have counted, and what is measured when it is asked for.

use std::path::Path;

use actix_web::{Error, HttpResponse, web};
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use super::{Api, status, unavailable};
use crate::sqlite::ledger::overview::Backlog;

pub(super) async fn serve(api: web::Data<Api>) -> Result<HttpResponse, Error> {
    let mut families = api.pipeline.metrics.gather();
    families.extend(measure(&api).await.map_err(unavailable)?);
    for metric in families.iter_mut().flat_map(MetricFamily::mut_metric) {
        let labels = metric.take_label().into_iter().filter(|label| !label.value().is_empty()).collect();
        metric.set_label(labels);
    }
    let text = TextEncoder::new().encode_to_string(&families).map_err(unavailable)?;
    Ok(HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(text))
}

async fn measure(api: &Api) -> prometheus::Result<Vec<MetricFamily>> {
    let (registry, now) = (Registry::new(), api.pipeline.now());
    registry.register(Box::new(ProcessCollector::for_self()))?;
    let gauge = |name: &str, labels: &[&str], help: &str| {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        registry
            .register(Box::new(gauge.clone()))
            .map(|()| move |values: &[&str], value| gauge.with_label_values(values).set(value))
    };
    gauge("hermes_build_info", &["version"], "Always 1.")?(&[env!("CARGO_PKG_VERSION")], 1.0);
    let is_ready = status::known_readiness(&api.pipeline).await.is_ok();
    gauge("hermes_ready", &[], "0 once the ledger has failed to commit, until it can again.")?(
        &[],
        is_ready.into(),
    );

    let connected =
        gauge("hermes_platform_connected", &["profile", "platform"], "1 while the bot reaches its service.")?;
    for it in status::platforms(&api.pipeline) {
        connected(&[it.profile.as_str(), &it.platform], (it.state == status::Link::Connected).into());
    }
    let size = gauge(
        "hermes_database_size_bytes",
        &["database", "profile"],
        "Each database, with its write-ahead log.",
    )?;
    size(&["ledger", ""], size_on_disk(&api.home.ledger_db()));
    for profile in api.pipeline.profiles() {
        size(&["state", profile.name.as_str()], size_on_disk(&api.home.of(profile.name.clone()).state_db()));
    }
    // A ledger that cannot be read gives no figures, since zeros would look like good news.
    if let Ok((backlog, dead)) =
        api.read(move |ledger| Ok((ledger.backlog(now)?, ledger.dead_letters()?))).await
    {
        let Backlog { runs, sends, mirrors, oldest_age_seconds } = backlog;
        let items = gauge("hermes_backlog_items", &["stage"], "Work that waits in the ledger.")?;
        [("run", runs), ("send", sends), ("mirror", mirrors)]
            .iter()
            .for_each(|(stage, count)| items(&[stage], *count as f64));
        gauge("hermes_backlog_oldest_age_seconds", &[], "How long the oldest run or send has waited.")?(
            &[],
            oldest_age_seconds,
        );
        gauge("hermes_dead_letters", &[], "Events that were given up, and are not replayed or dropped yet.")?(
            &[],
            dead as f64,
        );
    }
    Ok(registry.gather())
}

fn size_on_disk(database: &Path) -> f64 {
    let files = [database.to_owned(), database.with_extension("db-wal")];
    files.iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>() as f64
}
