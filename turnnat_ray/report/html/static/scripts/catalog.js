// The run's rows and moments, and which of them a filter lets through.

/** As a filter's kind: every kind of fault. */
export const ALL_FAULTS = "faults";

const searchable = (texts) => texts.join("\n").toLowerCase();

/** Returns the excerpt that holds all of a stretch, as far as the clip goes. */
export function excerptOf(clip, [from, to]) {
  const [first, last] = [Math.max(from, clip.span_s[0]), Math.min(to, clip.span_s[1])];
  return (
    first <= last &&
    clip.excerpts.find(({ span_s: [start, end] }) => start <= first && last <= end && first < end)
  );
}

export class Catalog {
  constructor(data) {
    this.data = data;
    this.faultKinds = new Set(data.kinds.filter((one) => one.is_fault).map((one) => one.name));
    this.rows = data.rows.map((row) => ({ ...row, moments: [] }));
    for (const clip of this.rows.flatMap((row) => row.clips))
      clip.excerpts = data.excerpts[clip.audio] ?? [];
    const keyOf = ({ id, group }) => JSON.stringify([id, group]);
    const byKey = new Map(this.rows.map((row) => [keyOf(row), row]));
    this.moments = data.moments.map((fields) => {
      const moment = Object.fromEntries(data.moment_fields.map((name, n) => [name, fields[n]]));
      const { id, group } = moment;
      // A moment may be listed while its recording is not.
      if (!byKey.has(keyOf(moment)))
        byKey.set(keyOf(moment), { id, group, has_agent: data.has_agent, clips: [], moments: [] });
      return this.attach(moment, byKey.get(keyOf(moment)));
    });
    this.everyRow = [...byKey.values()];
    for (const row of this.rows) {
      const said = row.clips.flatMap((clip) => clip.phrases.map((phrase) => phrase[3]));
      const found = row.moments.map((one) => one.haystack);
      row.haystack = searchable([...row.cells.map(([text]) => text), said.join(" "), ...found]);
    }
  }

  attach(moment, row) {
    const clip = row.clips[moment.side];
    const heard = this.around([moment.start_s, moment.end_s]);
    Object.assign(moment, { row, heard, isFault: this.faultKinds.has(moment.kind) });
    // Part of a moment may lie outside a long recording's timeline.
    const isDrawn = clip && clip.span_s[0] <= moment.start_s && moment.end_s <= clip.span_s[1] + 1;
    moment.isPlayable = Boolean(isDrawn && excerptOf(clip, heard));
    moment.haystack = searchable([moment.id, moment.group, moment.text, moment.quote]);
    row.moments.push(moment);
    return moment;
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

  hasTerms(one, query) {
    return query
      .toLowerCase()
      .split(/\s+/)
      .every((term) => one.haystack.includes(term));
  }

  momentsOf(filter) {
    return this.moments.filter(
      (one) => this.fits(one, filter) && this.hasTerms(one, filter.search),
    );
  }

  /** A recording without a fault must stay findable, so only one kind or a speaker asks for one. */
  needsMoment({ kind, speaker }) {
    return Boolean(speaker || (kind && kind !== ALL_FAULTS));
  }

  rowsOf(filter) {
    const fits = (row) =>
      this.needsMoment(filter)
        ? row.moments.some((one) => this.fits(one, filter))
        : !filter.group || row.group === filter.group;
    return this.rows.filter((row) => fits(row) && this.hasTerms(row, filter.search));
  }
}
