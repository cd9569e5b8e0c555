// The run's rows and moments, and which of them a filter lets through.

import { Marks } from "./marks.js";
import { searchable, termsOf } from "./search.js";
import { fetchRecordings } from "./server.js";

/** As a filter's kind: every kind of fault. */
export const ALL_FAULTS = "faults";
/** What a server has of any audio. */
const ALL_OF_IT = { span_s: [0, Infinity] };

const rowKey = ({ id, group }) => JSON.stringify([id, group]);

/** Returns the excerpt that holds all of a stretch, as far as the clip goes. */
export function excerptOf(clip, [from, to]) {
  if (clip.excerpts[0] === ALL_OF_IT) return ALL_OF_IT;
  const [first, last] = [Math.max(from, clip.span_s[0]), Math.min(to, clip.span_s[1])];
  return (
    first <= last &&
    clip.excerpts.find(({ span_s: [start, end] }) => start <= first && last <= end && first < end)
  );
}

export class Catalog {
  constructor(data) {
    this.data = data;
    this.isServed = data.excerpts === null;
    this.hasSources = data.rows.some((row) => row.clips.some((clip) => clip.audio));
    this.faultKinds = new Set(data.kinds.filter((one) => one.is_fault).map((one) => one.name));
    this.marks = new Marks(data.marking, this.isServed);
    /** The rows that are listed. A moment may be listed while its recording is not. */
    this.rows = [];
    this.byKey = new Map();
    this.momentKeys = new Set();
    /** The recordings of which the server has sent all that it has. */
    this.fetchedIds = new Set();
    this.moments = this.take(data);
  }

  /** Whether the run is of one recording, which needs no list to be found. */
  get isOfOne() {
    return this.byKey.size < 2 && this.data.n_rows < 2;
  }

  get everyRow() {
    return [...this.byKey.values()];
  }

  rowOf({ id, group }) {
    const blank = { id, group, has_agent: this.data.has_agent, clips: [], moments: [] };
    if (!this.byKey.has(rowKey(blank))) this.byKey.set(rowKey(blank), blank);
    return this.byKey.get(rowKey(blank));
  }

  /** Takes rows and moments, keeping the objects of those that it has. Returns the new moments. */
  take({ rows, moments, moment_fields: fields, marking }) {
    const changed = new Set();
    for (const given of rows) {
      const row = this.rowOf(given);
      if (!row.cells) this.rows.push(row);
      changed.add(Object.assign(row, { ...given, cells: row.cells ?? given.cells }));
      for (const clip of row.clips) clip.excerpts = this.excerptsOf(clip.audio);
    }
    const added = [];
    for (const values of moments) {
      const moment = Object.fromEntries(fields.map((name, place) => [name, values[place]]));
      const row = this.rowOf(moment);
      const key = JSON.stringify([rowKey(row), moment.kind, moment.start_s, moment.side]);
      if (this.momentKeys.has(key)) continue;
      this.momentKeys.add(key);
      row.moments.push(moment);
      added.push(moment);
      changed.add(row);
    }
    for (const row of changed) this.index(row);
    this.marks.take(marking);
    return added;
  }

  excerptsOf(audio) {
    if (!audio) return [];
    return this.isServed ? [ALL_OF_IT] : (this.data.excerpts[audio] ?? []);
  }

  index(row) {
    for (const moment of row.moments) {
      const heard = this.around([moment.start_s, moment.end_s]);
      Object.assign(moment, { row, heard, isFault: this.faultKinds.has(moment.kind) });
      moment.isPlayable = this.canPlay(moment);
      moment.haystack = searchable(moment.id, moment.group, moment.text, moment.quote);
    }
    // A sentence may go on in the speaker's next line.
    const said = row.clips.flatMap((clip) =>
      [0, 1].map((own) => clip.phrases.flatMap((one) => (one[0] === own ? one[3] : [])).join(" ")),
    );
    const texts = searchable(...(row.cells ?? []).map(([text]) => text), ...said);
    row.haystack = [texts, ...row.moments.map((one) => one.haystack)].join("\n");
  }

  canPlay({ row, side, heard, start_s: start, end_s: end }) {
    const clip = row.clips[side];
    if (this.isServed)
      return clip ? Boolean(clip.audio) : this.hasSources && !this.fetchedIds.has(row.id);
    // Part of a moment may lie outside a long recording's timeline.
    const isDrawn = clip && clip.span_s[0] <= start && end <= clip.span_s[1] + 1;
    return Boolean(isDrawn && excerptOf(clip, heard));
  }

  /** Returns how many of a row's faults, or without an agent findings, it holds. */
  nListed(row) {
    return row.moments.filter((one) => one.isFault || !row.has_agent).length;
  }

  /** Tells whether a server may have more of a row than the page does. */
  lacksPartOf(row) {
    const isShort = !row.clips.length || row.n_moments > this.nListed(row);
    return this.isServed && !this.fetchedIds.has(row.id) && isShort;
  }

  /** Adds what the server has of some recordings, which `{ id }` or `{ search }` names. */
  async fetch(query) {
    const found = await fetchRecordings(query);
    for (const { id } of [query, ...found.rows]) this.fetchedIds.add(id);
    this.take(found);
    // A run that an earlier release stored may have nothing to send.
    for (const row of this.everyRow) if (row.id === query.id) this.index(row);
  }

  /** Returns what must be heard to make sense of a stretch. */
  around([start, end]) {
    return [Math.max(0, start - this.data.lead_in_s), end + this.data.lead_out_s];
  }

  /** Tells whether a moment, or a count of moments, is of the filter's kind, speaker and group. */
  fits(one, { kind, speaker, group }) {
    const isOfKind =
      kind === ALL_FAULTS ? this.faultKinds.has(one.kind) : !kind || one.kind === kind;
    return isOfKind && (!speaker || one.speaker === speaker) && (!group || one.group === group);
  }

  /** Returns how many moments of the whole run fit, whether they are listed or not. */
  total(filter) {
    return this.data.counts.reduce((sum, one) => sum + (this.fits(one, filter) ? one.n : 0), 0);
  }

  /** Returns a test of whether a text that is `searchable` holds what a query asks for. */
  matcher(query) {
    const occurs = (term) => this.everyRow.some((row) => row.haystack.includes(term));
    const terms = termsOf(query, occurs);
    return (haystack) => terms.every((term) => haystack.includes(term));
  }

  /** Returns the first of a row's lines of words that a query finds, with its clip. */
  lineOf(row, query) {
    const terms = termsOf(query, (term) => row.haystack.includes(term));
    const said = terms.filter((term) => !searchable(row.id, row.group).includes(term));
    for (const clip of said.length ? row.clips : []) {
      const phrase = clip.phrases.find(([channel, , , text], place) => {
        const next = clip.phrases.slice(place + 1, place + 3).find((one) => one[0] === channel);
        const [own, both] = [searchable(text), searchable(`${text} ${next?.[3] ?? ""}`)];
        return said.every((term) => both.includes(term) && both.indexOf(term) < own.length - 1);
      });
      if (phrase) return { clip, phrase };
    }
    return null;
  }

  momentsOf(filter) {
    const matches = this.matcher(filter.search);
    return this.moments.filter((one) => this.fits(one, filter) && matches(one.haystack));
  }

  /** A recording without a fault must stay findable, so only one kind or a speaker asks for one. */
  needsMoment({ kind, speaker }) {
    return Boolean(speaker || (kind && kind !== ALL_FAULTS));
  }

  rowsOf(filter) {
    const matches = this.matcher(filter.search);
    const fits = (row) =>
      this.needsMoment(filter)
        ? row.moments.some((one) => this.fits(one, filter))
        : !filter.group || row.group === filter.group;
    return this.rows.filter((row) => fits(row) && matches(row.haystack));
  }
}
