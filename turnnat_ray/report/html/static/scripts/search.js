// Searching text, whatever its case and its punctuation.

/** Returns texts as they are searched. No phrase is found across two of them. */
export const searchable = (...texts) =>
  texts
    .map((text) => ` ${text.toLowerCase().replace(/['’]/g, "")} `)
    .map((text) => text.replace(/[^\p{L}\p{M}\p{N}]+/gu, " "))
    .join("\n");

/** One word may lie inside another, as in an id or in Chinese. A phrase starts with a whole word. */
function termOf(text) {
  const term = searchable(text).trim();
  return term.includes(" ") ? ` ${term}` : term;
}

/**
 * Returns the terms that a text must all hold. Words in quotation marks are a phrase. So are the
 * others if `occurs` finds them in a row anywhere; otherwise each may stand where it will.
 */
export function termsOf(query, occurs) {
  const parts = query.split(/["“”]/);
  const quoted = parts.filter((_, place) => place % 2);
  const rest = parts.filter((_, place) => !(place % 2)).join(" ");
  const loose = occurs(termOf(rest)) ? [rest] : rest.split(/\s+/);
  return [...quoted, ...loose].map(termOf).filter(Boolean);
}
