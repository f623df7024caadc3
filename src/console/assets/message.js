// A message as a chat shows it.

import { h } from './dom.js';
import { clipped } from './widgets.js';

/** @type {Record<string, keyof HTMLElementTagNameMap>} */
const TAGS = { bold: 'strong', italic: 'em', strike: 's', code: 'code', code_block: 'pre', quote: 'blockquote' };

/** @param {Formatted} parts @returns {Child[]} */
function styled(parts) {
  return parts.map((part) => {
    if (typeof part === 'string') return clipped(part);
    const { style, url = '', children } = part;
    if (style === 'link' && /^https?:\/\//i.test(url)) {
      return h('a', { href: url, title: url, target: '_blank', rel: 'noopener noreferrer' }, styled(children));
    }
    return h(TAGS[style] ?? 'span', '', styled(children));
  });
}

/** @param {Formatted} parts */
export const message = (parts) => h('div', 'message', styled(parts));
