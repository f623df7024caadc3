// The API's answers, as docs/api.md describes them, and the few types that the modules share.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'plain';

/** What a page is given. `signal` ends with the page. */
interface View { root: HTMLElement; parts: string[]; query: URLSearchParams; signal: AbortSignal }

type ActionRunner = ReturnType<typeof import('./action.js').actionRunner>;

interface Caller { name: string | null; role: string; profile: string | null; profiles: string[] }

interface Alert {
  id: string; state: string; title: string; severity: string; profile: string; route: string; source: string;
  labels: Record<string, string>; by: string | null; note: string | null; expired: boolean; events: number;
  started_at: string; acked_at: string | null; resolved_at: string | null; owned_until: string | null;
  next_escalation_at: string | null; held_by_quiet_hours: boolean; muted_until?: string | null;
}
interface AlertPage { alerts: Alert[]; next: string | null; total: number | null }
interface AlertEntry { at: string; change: string; by: string | null; detail: string; event: string | null }
interface AlertDossier extends Alert {
  timeline: AlertEntry[]; formatted: Formatted | null; pictures: string[]; earlier: Alert[];
  findings: { at: string; event: string | null; formatted: Formatted }[];
}
interface TimeTaken { median_seconds: number; longest_seconds: number }
interface AlertFigures {
  alerts: number; open: number; acked: number; resolved: number; expired: number;
  time_to_ack: TimeTaken | null; time_to_resolve: TimeTaken | null;
}
interface AlertReport { total: AlertFigures; groups: (AlertFigures & { name: string })[]; first_and_last_day: string[] }
interface Shift { person: string; until: string; is_override: boolean }
interface Schedule { profile: string; name: string; now: Shift | null; next: Shift | null }

interface ClusterNode {
  name: string; role: string; is_this_node: boolean; started_at: string; seen_at: string;
  description: { version: string; is_stopping: boolean };
}
interface Latency { mean: number; p99: number }
interface Actor {
  actor: string; profile: string | null; messages: number; mailbox_depth: number;
  mailbox_seconds: Latency; handler_seconds: Latency; restarts: number;
}
interface Status {
  version: string; started_at: string; now: string; not_ready: string | null; profiles: string[]; actors: Actor[];
  problems: { kind: string; subject: string | null; level: string; message: string; fix: string }[];
  platforms: { profile: string; platform: string; state: string; detail: string }[];
  backlog: { runs: number; sends: number; mirrors: number; oldest_age_seconds: number } | null;
  dead_letters: number | null;
  stuck_chats: { profile: string; target: string; event: string; waiting: number; failures: number; reason: string }[];
  mirrors: Record<string, number>; node?: string; cluster?: { nodes: ClusterNode[] };
  mutes: { profile: string; route: string | null; matchers: string[]; until: string; by: string | null; reason: string | null }[];
  failing_models: Record<string, string>; last_hour: { skipped_mirrors: number; runs_without_model: number };
}
interface Slot {
  at: number; accepted: number; delivered: number; failed_attempts: number; total_seconds: number; max_seconds: number;
}
interface Recent { now: number; counted_since: number; slot_seconds: number; slots: Slot[] }

type Formatted = (string | { style: string; url?: string; children: Formatted })[];
interface EventSummary {
  id: string; delivery_id: string; kind: string; profile: string; route: string; event_type: string;
  target: string | null; state: string; received_at: string; last_step: string; copy_of: string | null;
}
interface ListedEvent extends EventSummary { headline: string }
interface EventCount { events: number; is_exact: boolean }
interface EventPage { events: ListedEvent[]; next: string | null; total: EventCount | null }
interface EventCopy { id: string; state: string; target: string | null; is_fallback: boolean }
interface Step { at: string | null; stage: string; detail: string; outcome?: string; actor: string }
interface Story extends EventSummary {
  whole_answer: string | null; payload: any; copies: EventCopy[];
  lane: { failures: number; next_attempt_at: string | null; chat_held_until: string | null; behind: string | null } | null;
  timeline: Step[]; prompt: string | null; message: string | null; formatted: Formatted | null;
  mirror: { outcome: string; advice: string | null } | null; payload_text: string;
}

interface Route {
  name: string; url: string; description: string; profile: string; enabled: boolean; preset: string | null;
  events: string[]; targets: string[]; fallback: string | null; deliver_only: boolean; mirror_to_session: boolean;
  muted_until: string | null; has_script: boolean; last_event: EventSummary | null;
  cron_job: string | null; cron_job_problem?: string | null;
}
interface RouteWithSample extends Route { sample: { event_type: string; event_type_field: string | null; payload: string } }
interface Preview {
  verdict: string; reason: string | null; event_type: string; event_type_field: string | null;
  deliver_only: boolean; text: string | null; formatted: Formatted | null;
  template_error: string | null; unresolved: { placeholder: string; did_you_mean: string | null }[];
  targets: {
    target: string | null; error: string | null; is_sent: boolean; held: string | null;
    mirror: { outcome: string; detail: string } | null;
  }[];
  fallback: string | null; cron_job: string | null; waits_for_group: boolean; is_id_taken: boolean;
  alert?: { title: string; state: string } | null; no_alert?: string | null;
  escalation?: { after_seconds: number; to: { target: string; person: string | null }[] }[];
}

interface Session {
  id: string; source: string; chat_id: string; thread_id: string | null; user_id: string | null;
  started_at: string; ended_at: string | null; last_active: string; turns: number; mirrors: number;
}
interface SessionPage { sessions: Session[]; next: number | null }
/** A turn of a transcript, or a passage of what the model is given. */
interface Turn { kind: string | null; at: string | null; text: string; role?: string; speaker?: string | null }
interface FeedItem {
  id: number; event: string; route: string | null; at: string; question: string | null; formatted: Formatted;
}
interface Unanswered { event: string; text: string; state: string }
interface Feed { items: FeedItem[]; cursor: number; has_older: boolean; unanswered: Unanswered[] }
