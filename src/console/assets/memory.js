// What a page keeps while another is shown: drafts, and the place in a list. Signing out forgets it.

/** @type {Map<string, any>} */
export const memory = new Map();
