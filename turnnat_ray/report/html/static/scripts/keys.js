// The explorer's keys and buttons.

import { byId } from "./dom.js";

const SKIP_S = 5;

export function bindControls(explorer) {
  const { viewer, marking } = explorer;
  const search = () => byId("search").focus();
  /** A button's id or null, its keys, and what they do. */
  const controls = [
    ["toggle", [" "], () => explorer.toggle()],
    ["next", ["j"], () => explorer.step(1)],
    ["previous", ["k"], () => explorer.step(-1)],
    ["both", ["b"], () => viewer.playBoth()],
    ["mark-right", ["r"], () => marking.toggle("right")],
    ["mark-wrong", ["w"], () => marking.toggle("wrong")],
    [null, ["n"], () => byId("note").focus()],
    ["zoom-in", ["+", "="], () => viewer.zoom(2)],
    ["zoom-out", ["-"], () => viewer.zoom(0.5)],
    ["fit", ["0"], () => viewer.view.fit()],
    [null, ["arrowleft"], () => viewer.skip(-SKIP_S)],
    [null, ["arrowright"], () => viewer.skip(SKIP_S)],
    [null, ["/"], search],
  ];
  for (const [id, , action] of controls.filter(([id]) => id)) byId(id).onclick = action;

  byId("search").onkeydown = (event) => {
    if (event.key === "Enter") byId("list").querySelector("a")?.focus();
  };

  // A button that a mouse has pressed must not take the focus, or Space would press it again.
  byId("explorer").addEventListener("mousedown", (event) => {
    if (!event.target.matches("button") || event.target.closest(".list")) return;
    event.preventDefault();
    byId("viewer").focus({ preventScroll: true });
  });

  /** Space and the arrows keep their usual jobs, unless there is audio to act on. */
  const isOurs = (key, target) => {
    const isUnderWay = Boolean(viewer.player.stretch);
    if (target.matches("input, select")) return false;
    if (key !== " ") return isUnderWay || !key.startsWith("arrow");
    if (target.matches("button, summary"))
      return isUnderWay && target.matches("#previous, #next, #both");
    return isUnderWay || byId("explorer").contains(target);
  };
  let pressed = null;
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const [, , action] = controls.find(([, keys]) => keys.includes(key)) ?? [];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || !isOurs(key, event.target))
      return;
    event.preventDefault();
    pressed = event.key;
    // A key that is held down must not switch a mark on and off.
    if (!event.repeat || !"rw".includes(key)) action();
  });
  // Firefox presses a focused button when Space is let go, whatever became of its keydown.
  addEventListener("keyup", (event) => {
    if (event.key === pressed) event.preventDefault();
    pressed = null;
  });
}
