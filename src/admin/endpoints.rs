//! Every path of the admin listener, with the role that it needs.

use actix_web::Route;
use actix_web::body::BoxBody;
use actix_web::dev::ServiceRequest;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, get, post};

use super::{
    access, actions, alerts, caller, chat, events, jobs, json_bodies, metrics, relay, replay_and_drop,
    routes, send, sessions, status, trials,
};
use crate::home::api_tokens::TokenRole::{Admin, Responder, Viewer};

const SIGN_IN_BODY_BYTES: usize = 4 << 10;

/// A handler that needs the pipeline has to run on the node that leads.
fn on_leader(route: Route) -> Route {
    route.wrap(from_fn(relay::on_leader))
}

pub(super) fn configure(app: &mut web::ServiceConfig) {
    // `access::require` decides who needs no token for these three, and any role may use them.
    app.route("/metrics", get().to(metrics::serve));
    app.route("/ready", get().to(status::ready));
    app.service(
        web::resource(access::SIGN_IN).app_data(json_bodies(SIGN_IN_BODY_BYTES)).post(access::sign_in),
    );

    for (role, endpoints) in [(Viewer, for_viewers()), (Responder, for_responders()), (Admin, for_admins())] {
        for (path, route) in endpoints {
            let check =
                move |request: ServiceRequest, next: Next<BoxBody>| caller::require_role(role, request, next);
            app.route(path, route.wrap(from_fn(check)));
        }
    }
}

fn for_viewers() -> Vec<(&'static str, Route)> {
    vec![
        ("/api/me", get().to(access::describe_caller)),
        ("/api/console/sign-out", on_leader(post().to(access::sign_out))),
        ("/api/status", get().to(status::status)),
        ("/api/recent", on_leader(get().to(status::recent))),
        ("/api/deliveries", get().to(events::list)),
        ("/api/deliveries/{event}", get().to(events::show)),
        ("/api/alerts", get().to(alerts::list)),
        ("/api/alerts/report", get().to(alerts::report)),
        ("/api/alerts/mutes", get().to(alerts::mutes::list)),
        ("/api/alerts/{id}", get().to(alerts::page::show)),
        ("/api/alerts/{id}/pictures/{picture}", get().to(alerts::page::picture)),
        ("/api/oncall", get().to(alerts::on_call)),
        ("/api/routes", get().to(routes::list)),
        ("/api/routes/{name}", get().to(routes::show)),
        ("/api/profiles/{profile}/chats", get().to(chat::list)),
        ("/api/profiles/{profile}/chat", get().to(chat::feed)),
        ("/api/profiles/{profile}/sessions", get().to(sessions::list)),
        ("/api/profiles/{profile}/sessions/{id}", get().to(sessions::show)),
        ("/api/profiles/{profile}/sessions/{id}/context", on_leader(get().to(sessions::context))),
    ]
}

fn for_responders() -> Vec<(&'static str, Route)> {
    vec![
        ("/api/deliveries/replay", on_leader(post().to(replay_and_drop::replay_events))),
        ("/api/deliveries/drop", on_leader(post().to(replay_and_drop::drop_events))),
        ("/api/deliveries/{event}/replay", on_leader(post().to(replay_and_drop::replay_event))),
        ("/api/deliveries/{event}/drop", on_leader(post().to(replay_and_drop::drop_event))),
        ("/api/alerts/mutes", on_leader(post().to(alerts::mutes::begin))),
        ("/api/alerts/mutes/end", on_leader(post().to(alerts::mutes::end))),
        ("/api/alerts/{action:ack|snooze|resolve}", on_leader(post().to(alerts::actions::act_on_many))),
        ("/api/alerts/{id}/{action:ack|snooze|resolve}", on_leader(post().to(alerts::actions::act))),
        ("/api/routes/{name}/mute", on_leader(post().to(actions::mute))),
        ("/api/routes/{name}/unmute", on_leader(post().to(actions::unmute))),
    ]
}

fn for_admins() -> Vec<(&'static str, Route)> {
    vec![
        ("/api/console/codes", post().to(access::issue_code)),
        // A preview runs the route's script.
        ("/api/routes/{name}/preview", post().to(trials::preview)),
        ("/api/routes/{name}/test", post().to(trials::test)),
        ("/api/profiles/{profile}/chat", on_leader(post().to(chat::say))),
        ("/api/profiles/{profile}/jobs/{job}/run", on_leader(post().to(jobs::run))),
        ("/api/profiles/{profile}/send", on_leader(post().to(send::send))),
        ("/api/profiles/{profile}/sessions/delete", on_leader(post().to(actions::delete_sessions))),
    ]
}
