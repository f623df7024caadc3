// What the list of alerts and an alert's page both say about one.

import { to } from './address.js';
import { h } from './dom.js';
import { badge, foreign, relativeTime, tabs, time } from './widgets.js';
import { secondsBetween, wholeDuration } from './words.js';

/** @param {Alert} alert */
export const alertBadge = ({ state, expired }) => (expired ? badge('expired') : badge(state));

/** @param {Alert} alert */
export const severityOf = ({ severity, source }) =>
  [severity && h('span', 'tag', foreign(severity)), source === 'test' && [' ', h('span', 'tag', 'test')]];

/** Says who has the alert, or how it ended. @param {Alert} alert @returns {Child} */
export function owner({ state, by, expired, owned_until, note }) {
  if (state === 'firing') return 'Nobody has it';
  const person = by && h('strong', '', foreign(by));
  if (state !== 'resolved') return [person, owned_until && h('span', 'muted', ' until ', time(owned_until))];
  if (expired) return 'Its events stopped';
  return [person ? ['Resolved by ', person] : 'Resolved by its sender', note && [': ', foreign(note)]];
}

/** @param {Alert} alert @returns {Child} */
export function escalation({ state, muted_until, held_by_quiet_hours, next_escalation_at: at }) {
  if (muted_until) return [badge('muted'), ' until ', time(muted_until)];
  if (held_by_quiet_hours) return 'Held until quiet hours end';
  return state === 'firing' && (at ? ['Escalates ', relativeTime(at)] : 'No escalation is due');
}

/** @param {Alert} alert */
export const lasted = ({ started_at, resolved_at }) => resolved_at && wholeDuration(secondsBetween(started_at, resolved_at));

/** @param {'open' | 'resolved' | 'report'} shown */
export const alertTabs = (shown) => tabs('Alerts', [
  ['Open', to.alerts(), shown === 'open'],
  ['Resolved', to.alerts({ state: 'resolved' }), shown === 'resolved'],
  ['Report', '#/alerts/report', shown === 'report'],
]);
