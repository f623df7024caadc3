//! Group robots, alone and beside an app.

use std::sync::Arc;

use super::*;

/// Starts a gateway that has an app, and a robot named `ops`.
fn beside_an_app(route: Value) -> (Stage<Feishu>, Arc<FeishuRobot>) {
    let robot = Arc::<FeishuRobot>::default();
    let keys = robot.clone().start();
    let robots =
        json!({"ops": {"webhook_url": keys["webhook_url"], "webhook_secret": keys["webhook_secret"]}});
    (with_keys(route, json!({"robots": robots})), robot)
}

#[test]
fn a_robots_alert_has_a_link_and_is_followed_by_the_ack_that_edits_the_apps_card() {
    let (stage, robot) = beside_an_app(alerting(json!({"deliver": ["feishu:robot/ops", "feishu:oc_group"]})));
    fire(&stage.rig, "disk");
    let post = eventually("the robot's post", || robot.posts(&stage.rig).pop());
    assert_has(&post.links[0], &["https://hermes.example/alerts/al_1?by="]);

    let card = stage.shows("disk");
    stage.service.press(&card, Who::Member, "Ack");
    assert_eq!(stage.shows("Acked by").id, card.id);
    let update = eventually("the robot's update", || robot.posts(&stage.rig).into_iter().nth(1));
    assert_has(&update.text, &["值班员", "disk"]);
}

#[test]
fn only_a_robots_repeat_is_marked_since_the_apps_is_dropped() {
    let (stage, robot) = beside_an_app(json!({"deliver": ["feishu:robot/ops", "feishu:oc_group"]}));
    robot.have(&stage.rig, Trouble::HangsUp);
    stage.service.have(&stage.rig, Trouble::HangsUp);
    assert_eq!(stage.rig.post("r", "disk").status, 200);
    let repeat = eventually("the robot's repeat", || robot.posts(&stage.rig).into_iter().nth(1));
    assert_has(&repeat.text, &["may be a duplicate"]);
    wait_until("the app has repeated it", || stage.service.attempts(&stage.rig).len() == 2);
    assert_eq!(stage.posts().len(), 1);
}

#[test]
fn a_robots_address_in_an_event_loses_its_token() {
    let (stage, _robot) = beside_an_app(json!({"deliver": "feishu:oc_group"}));
    let url =
        stage.rig.read_json("config.yaml")["platforms"]["feishu"]["robots"]["ops"]["webhook_url"].take();
    let url = url.as_str().unwrap();
    stage.rig.post("r", &format!("leaked {url}"));
    let shown = stage.shows("leaked").text;
    assert_has(&shown, &["/hook/[secret]"]);
    assert_lacks(&(shown + &stage.rig.everything_stored()), &[url.rsplit_once('/').unwrap().1]);
}

#[test]
fn a_message_waits_for_a_robots_secret_to_be_corrected() {
    let route = json!({"deliver_only": false});
    let stage = with_keys::<FeishuRobot>(route, json!({"webhook_secret": "a-wrong-signing-secret"}));
    assert_eq!(stage.rig.post_as("d", "r", "disk").status, 202);
    wait_until("the record says why", || {
        let record = stage.rig.hermes(&["deliveries", "show", "d"]);
        record.contains("Check the robot's secret") && record.contains("next attempt")
    });
    assert!(stage.posts().is_empty());
}
