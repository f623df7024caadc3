// Works through alerts as a responder, on a phone and on a desktop, on SQLite and then in a cluster.

import assert from 'node:assert/strict';
import { ROSTER, STAND_IN_HOST, alertmanager, eventually, standIn, startGateway } from './gateway.js';
import { PHONE, expectFit, finders, hermes, run, visit } from './harness.js';

const routes = {
  alerts: {
    preset: 'alertmanager', deliver_only: true, deliver: 'oncall:primary', escalate: [{ after: '10m', to: 'person:dev2' }],
    image: '{commonAnnotations.graph}', image_hosts: [STAND_IN_HOST],
    investigate: { when: { field: 'commonLabels.alertname', equals: 'DiskFull' } },
  },
};
const gateway = await startGateway(routes, ROSTER);
const fire = (...alert) => gateway.post('alerts', alertmanager(...alert));
const stateOf = (id) => JSON.parse(hermes('alerts', 'show', id, '--json'));
const page = await visit(`${gateway.adminUrl}/#/alerts/al_2`);
const { main, link, button, region, see, miss, go, confirm } = finders(page);

async function signIn(on, name, role) {
  await on.getByLabel('Or paste').fill(hermes('token', 'create', name, '--role', role));
  await on.keyboard.press('Enter');
  await on.getByText(`${name} · ${role}`).waitFor();
}

await run({
  async 'a shared address leads through the sign-in to the alert, with its finding, picture and past'() {
    await fire('DiskFull');
    hermes('alerts', 'resolve', 'al_1', 'removed old backups', '--by', 'dev2');
    await fire('DiskFull', 'firing', { instance: 'db-1' }, { summary: '97% used', graph: `http://${STAND_IN_HOST}/graph.png` });
    await signIn(page, 'dev1', 'responder');
    await see('97% used', region('Message'));
    await see('has filled the disk', region('Finding'));
    await see('Resolved by dev2: removed old backups', region('Earlier occurrences'));
    await see('instance=db-1', region('Labels'));
    await see('Investigated', region('Timeline'));
    await eventually('the picture is shown', () => region('Pictures').getByRole('img').evaluate((image) => image.naturalWidth));
    await expectFit(page, 'alert');
  },

  async 'the first page says what fires, who is on call, and when it escalates'() {
    for (const name of ['HighLoad', 'SlowCheckout', 'CertExpiry']) await fire(name);
    await link('hermes').click();
    await see('4 alerts', region('Firing'));
    await see(/Escalates in \d+\smin/, region('Firing'));
    await see(/dev1 until .*Next: dev2/, main.getByRole('list', { name: 'On call' }));
    await expectFit(page, 'alerts');
  },

  async 'a double click acks one alert, in the name of the token'() {
    await button('Ack al_5').dblclick();
    await see('dev1', region('Acked'));
    await see('3 alerts', region('Firing'));
    await eventually('the chat is told', () => stateOf('al_5').by === 'dev1');
  },

  async 'a button that has just moved under the pointer takes no press, and a muted alert says so'() {
    await page.evaluate(() => new MutationObserver((_, observer) => {
      const arrived = document.querySelector('[aria-label="Ack al_6"]');
      if (arrived) observer.disconnect();
      arrived?.dispatchEvent(new MouseEvent('click', { detail: 1, bubbles: true }));
    }).observe(document.body, { childList: true, subtree: true }));
    await fire('Newer');
    await see('4 alerts', region('Firing'));
    hermes('alerts', 'mute', 'alertname=Newer');
    await see('muted until', region('Firing'));
    assert.equal(stateOf('al_6').state, 'firing');
    hermes('alerts', 'resolve', 'al_6');
    await see('3 alerts', region('Firing'));
  },

  async 'many are snoozed, and then resolved with a note, on a phone'() {
    await page.setViewportSize(PHONE);
    await page.getByLabel('Select al_3').check();
    await page.getByLabel('Select al_4').check();
    await see('2 selected');
    await expectFit(page, 'alerts-selected');
    await page.setViewportSize(PHONE);
    await button('Snooze').click();
    await page.getByLabel('For how long').selectOption('4 hours');
    await expectFit(page, 'snooze');
    await page.getByRole('dialog').getByRole('button', { name: 'Snooze' }).click();
    await see('2 alerts', region('Snoozed'));
    assert.equal(stateOf('al_3').timeline.at(-1).detail, 'for 4 h');
    await page.getByLabel('Select these 2 snoozed alerts').check();
    await button('Resolve').click();
    await page.getByLabel('Note').fill('rolled back');
    await page.keyboard.press('Enter');
    await see('Resolved 2 alerts');
    await link('Resolved').click();
    await see('Resolved by dev1: rolled back');
    await expectFit(page, 'resolved');
  },

  async 'a tap anywhere on a row opens its alert, whose timeline names who acted'() {
    await page.setViewportSize(PHONE);
    await main.getByRole('row').filter({ hasText: 'al_3' }).getByText('rolled back').click();
    await see('Snoozed by dev1', region('Timeline'));
    await go('Alerts');
    await link('DiskFull').click();
    await confirm('Resolve');
    await see('Resolved by dev1', region('Timeline'));
  },

  async 'the report counts by day, and names the noisiest'() {
    await go('Alerts');
    await link('Report').click();
    await see('6 alerts, of which 1 acked');
    assert.match(await region('The noisiest').locator('tbody tr').first().innerText(), /^DiskFull\s+2\b/);
    for (const name of ['Alerts by day', 'Time to ack', 'Time to resolve']) await main.getByRole('img', { name }).waitFor();
    await expectFit(page, 'report');
  },

  async 'a viewer is offered no action, and a revoke signs that browser out'() {
    await fire('DiskFull');
    await eventually('the finding is sent', () => standIn.sent.some((text) => text?.includes('al_7') && text.includes('Finding')));
    const other = await visit(gateway.adminUrl);
    await signIn(other, 'guest', 'viewer');
    for (const [hash, text] of [['#/', 'Nobody has it'], ['#/alerts/al_7', 'Nobody has it'], ['#/routes/alerts', 'Delivers to'], ['#/chats/default/local/main', 'Nothing has been said']]) {
      await finders(other).open(hash);
      await see(text, other);
      assert.equal(await other.getByRole('main').locator('button:not([aria-label^=Copy]), input, textarea').count(), 0, hash);
    }
    await finders(other).go('Alerts');
    hermes('token', 'revoke', 'guest');
    await other.getByRole('heading', { name: 'Sign in' }).waitFor();
    await other.close();
  },

  async 'signing out ends the pass on the server'() {
    const pass = await page.evaluate(() => localStorage.getItem('hermes pass /'));
    const status = async () => (await fetch(`${gateway.adminUrl}/api/me`, { headers: { Authorization: `Bearer ${pass}` } })).status;
    assert.equal(await status(), 200);
    await button('Sign out').click();
    await eventually('the pass is refused', async () => (await status()) === 401);
    await miss('Nobody has it');
    await page.close();
  },

  async 'a follower shows the nodes and the leader, and acks in the name of the token'() {
    const settings = { ...ROSTER, storage: { url: process.env.POSTGRES_URL } };
    const leader = await startGateway(routes, settings);
    await leader.post('alerts', alertmanager('InCluster'));
    await eventually('the first node leads', () => standIn.sent.some((text) => text?.includes('InCluster')));
    const follower = await startGateway(routes, settings);
    const other = await visit(follower.adminUrl);
    await signIn(other, 'dev2', 'responder');
    const there = finders(other);
    await there.button('Ack al_1').click();
    await see('dev2', there.region('Acked'));
    await there.go('Pipeline');
    await see('leader', there.region('Nodes'));
    await see('follower', there.region('Nodes').getByRole('row').filter({ hasText: 'serves this page' }));
    await expectFit(other, 'nodes');
  },
});
