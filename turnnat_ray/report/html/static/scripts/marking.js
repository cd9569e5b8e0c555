// The bar that marks the chosen moment right or wrong, and takes a note on it.

import { byId, html } from "./dom.js";
import { numeral } from "./format.js";

export class MarkingBar {
  /** `onChange` is called when a mark changes. */
  constructor(marks, onChange) {
    Object.assign(this, { marks, onChange, moment: undefined, failure: "" });
    const note = byId("note");
    // The focus may leave the note only after another moment has been chosen.
    note.oninput = () => {
      this.typed = { moment: this.moment, note: note.value.trim() };
    };
    note.onchange = () => this.keepNote();
    note.onkeydown = (event) => {
      if (event.key === "Enter" || event.key === "Escape") byId("viewer").focus();
    };
    byId("download").onclick = () => this.download();
    addEventListener("beforeunload", (event) => {
      if (marks.nUnsaved || this.typed) event.preventDefault();
    });
  }

  show(moment) {
    this.keepNote();
    this.moment = moment?.key ? moment : undefined;
    byId("note").value = this.moment ? this.marks.of(moment).note : "";
    this.draw();
  }

  keepNote() {
    const { typed } = this;
    this.typed = null;
    if (typed) this.save(typed.moment, { note: typed.note });
  }

  /** Sets a mark, or takes it back if it is set. */
  toggle(mark) {
    const { moment, marks } = this;
    if (moment) this.save(moment, { mark: marks.of(moment).mark === mark ? "" : mark });
  }

  async save(moment, changes) {
    const saved = this.marks.change(moment, changes);
    this.failure = "";
    this.draw();
    this.onChange();
    try {
      await saved;
    } catch (error) {
      this.failure = `That mark was not saved: ${error.message}.`;
      this.onChange();
    }
    this.draw();
  }

  download() {
    this.keepNote();
    const href = URL.createObjectURL(new Blob([this.marks.csv()], { type: "text/csv" }));
    html("a", { href, download: this.marks.sheet.file }).click();
    this.marks.nUnsaved = 0;
    this.draw();
  }

  summary() {
    const { sheet, isServed, nUnsaved } = this.marks;
    const [right, wrong] = ["right", "wrong"].map((mark) => this.marks.count(mark));
    if (!(right + wrong + nUnsaved)) return this.moment ? "" : "Choose a fault to mark it.";
    const unsaved = isServed ? "Saving…" : "Download them before you close this page.";
    const counts = `${numeral(right)} right and ${numeral(wrong)} wrong.`;
    return `${counts} ${nUnsaved ? unsaved : `${isServed ? "Saved. " : ""}${sheet.next_step}`}`;
  }

  draw() {
    const { moment, marks } = this;
    const { sheet } = marks;
    if (!sheet) return;
    byId("marking").hidden = !(sheet.problem || moment || marks.changes.size);
    byId("question").textContent = moment ? sheet.questions[moment.kind].text : "";
    for (const mark of ["right", "wrong"]) {
      const isSet = Boolean(moment) && marks.of(moment).mark === mark;
      byId(`mark-${mark}`).setAttribute("aria-pressed", isSet);
    }
    for (const id of ["mark-right", "mark-wrong", "note"]) byId(id).hidden = !moment;
    byId("download").hidden = marks.isServed || !marks.changes.size;
    byId("download").textContent = `Download ${sheet.file}`;
    byId("saved").textContent = sheet.problem || this.failure || this.summary();
    byId("saved").classList.toggle("alert", Boolean(this.failure));
  }
}
