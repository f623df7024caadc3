//! Recognises the slash commands that people type in a chat.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    New,
    Status,
    SetHome,
    Stop,
    Mute,
    Unmute,
    Ack,
    Snooze,
    Resolve,
    Investigate,
    Alerts,
    OnCall,
    Usage,
    Approve,
    Deny,
    Help,
    /// Telegram's Start button sends this command.
    Start,
    Unknown,
}

/// The commands that people are shown, with what each does.
pub const MENU: [(&str, &str); 16] = [
    ("new", "Start a new session with empty history"),
    ("status", "Show this chat's id, session and model"),
    ("sethome", "Make this the chat that alerts go to by default"),
    ("stop", "Stop the answer in progress"),
    ("alerts", "List the open alerts"),
    ("ack", "Take an alert: as a reply, or with its id"),
    ("snooze", "Quiet an alert for a while: 2h"),
    ("resolve", "End an alert, with a note for next time"),
    ("investigate", "Have the agent look into the alert that you reply to"),
    ("oncall", "Show who is on call now and next"),
    ("mute", "Silence a route or labels: ROUTE team=db 2h REASON"),
    ("unmute", "End a mute"),
    ("usage", "Show the tokens spent in the last week"),
    ("approve", "Let the tool that is waiting run"),
    ("deny", "Refuse the tool that is waiting"),
    ("help", "List the commands"),
];

/// Returns the text that follows a command's name.
pub fn arguments(text: &str) -> &str {
    text.trim().split_once(char::is_whitespace).unwrap_or_default().1.trim()
}

/// Turns `!new` into `/new`, for platforms that reserve the slash for their own commands. Returns `None` for
/// text that is not a known command.
pub fn from_bang(text: &str) -> Option<String> {
    let command = format!("/{}", text.trim_start().strip_prefix('!')?);
    Command::parse(&command).is_some_and(|it| it != Command::Unknown).then_some(command)
}

/// Returns what people type on this platform to choose its home channel.
pub fn sethome_on(platform: &str) -> &'static str {
    if matches!(platform, "slack" | "matrix" | "mattermost") { "!sethome" } else { "/sethome" }
}

impl Command {
    /// Returns `None` for ordinary text, even if it starts with a path such as `/var/log`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.trim_start().strip_prefix('/')?.split(char::is_whitespace);
        let name = words.next()?.to_ascii_lowercase();
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        // A phone adds a full stop by itself.
        match name.trim_end_matches(['.', '!']) {
            "new" | "reset" => Some(Self::New),
            "status" => Some(Self::Status),
            "sethome" | "set-home" => Some(Self::SetHome),
            "stop" => Some(Self::Stop),
            "mute" => Some(Self::Mute),
            "unmute" => Some(Self::Unmute),
            "ack" | "acknowledge" => Some(Self::Ack),
            "snooze" => Some(Self::Snooze),
            "resolve" => Some(Self::Resolve),
            "investigate" => Some(Self::Investigate),
            "alerts" => Some(Self::Alerts),
            "oncall" | "on-call" => Some(Self::OnCall),
            "usage" => Some(Self::Usage),
            "approve" => Some(Self::Approve),
            "deny" => Some(Self::Deny),
            "help" | "commands" => Some(Self::Help),
            "start" => Some(Self::Start),
            // "/tmp is full again" is a sentence.
            _ => (is_name && words.filter(|word| !word.is_empty()).count() < 2).then_some(Self::Unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_sentences_are_not_commands() {
        let parsed = ["/NEW topic", "/model x", "/var/log", "/tmp is full", "/", "new"].map(Command::parse);
        assert_eq!(parsed, [Some(Command::New), Some(Command::Unknown), None, None, None, None]);
    }

    #[test]
    fn a_command_may_end_like_a_sentence() {
        assert_eq!(
            ["/deny.", "/Stop!", "/tmp."].map(Command::parse),
            [Some(Command::Deny), Some(Command::Stop), None]
        );
    }

    #[test]
    fn everything_on_the_menu_is_known() {
        for (name, _) in MENU {
            assert!(
                Command::parse(&format!("/{name}")).is_some_and(|command| command != Command::Unknown),
                "{name}"
            );
        }
    }
}
