// A listener's marks: saved by the server at once, or else kept here until they are downloaded.

import { postMark } from "./server.js";

const NO_MARK = { mark: "", note: "" };
const markKey = (cells) => JSON.stringify(cells);

/** A spreadsheet would run some text as a formula. The product's readers undo the apostrophe. */
function csvCell(text, delimiter) {
  const safe = /^[=+\-@]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
  return /["\r\n]/.test(safe) || safe.includes(delimiter)
    ? `"${safe.replaceAll('"', '""')}"`
    : safe;
}

export class Marks {
  /** `sheet` describes the file. It is null where nothing can be marked. */
  constructor(sheet, isServed) {
    Object.assign(this, { sheet, isServed, byKey: new Map(), changes: new Map(), nUnsaved: 0 });
    this.saving = Promise.resolve();
  }

  /** Takes the marks that the file already has. */
  take(sheet) {
    for (const [key, mark, note] of sheet?.saved ?? []) {
      if (!this.byKey.has(markKey(key))) this.byKey.set(markKey(key), { mark, note });
    }
  }

  of(moment) {
    return this.byKey.get(markKey(moment.key)) ?? NO_MARK;
  }

  count(mark) {
    return [...this.byKey.values()].filter((one) => one.mark === mark).length;
  }

  /** Changes a moment's mark or note. If the server cannot save it, that is undone and thrown. */
  async change(moment, changes) {
    const [key, before] = [markKey(moment.key), this.of(moment)];
    const after = { ...before, ...changes };
    const change = { key: moment.key, kind: moment.kind, ...changes };
    this.byKey.set(key, after);
    this.changes.set(key, { ...this.changes.get(key), ...change });
    this.nUnsaved++;
    if (!this.isServed) return;
    // One at a time, so that the file ends up with the last.
    const saved = this.saving.then(() => postMark(change));
    this.saving = saved.catch(() => {});
    try {
      await saved;
    } catch (error) {
      if (this.byKey.get(key) === after) this.byKey.set(key, before);
      throw error;
    } finally {
      this.nUnsaved--;
    }
  }

  /** Returns the whole file with the changes, as `Sheet.put` would have left it. */
  csv() {
    const { title, names, rows, delimiter, questions, key_columns: keyColumns } = this.sheet;
    const columns = names.map(([column]) => column);
    let table = rows.map((row) => Object.fromEntries(columns.map((name, n) => [name, row[n]])));
    for (const [wanted, { key, kind, mark, note }] of this.changes) {
      const own = table.filter((row) => markKey(keyColumns.map((name) => row[name])) === wanted);
      if (!own.length) {
        own.push(Object.fromEntries(keyColumns.map((name, n) => [name, key[n]])));
        table.push(own[0]);
      }
      for (const row of own) {
        Object.assign(row, questions[kind].cells[mark], note === undefined ? {} : { note });
        if (!columns.some((name) => row[name] && !keyColumns.includes(name)))
          table = table.filter((other) => other !== row);
      }
    }
    const lines = [
      names.map(([, written]) => written),
      ...table.map((row) => columns.map((name) => row[name] ?? "")),
    ];
    const line = (cells) => `${cells.map((text) => csvCell(text, delimiter)).join(delimiter)}\n`;
    return title + lines.map(line).join("");
  }
}
