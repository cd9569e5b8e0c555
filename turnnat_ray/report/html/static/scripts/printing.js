// On paper, all that is folded is open and each timeline is whole.

const PAPER_PIXELS = 700;

export function prepareForPrint(viewer) {
  let restore = () => {};
  addEventListener("beforeprint", () => {
    const folded = [...document.querySelectorAll("details:not([open])")];
    const { start, length } = viewer.view;
    for (const one of folded) one.open = true;
    viewer.view.fit();
    viewer.draw(PAPER_PIXELS);
    restore = () => {
      for (const one of folded) one.open = false;
      viewer.view.set(start, length);
    };
  });
  addEventListener("afterprint", () => restore());
}
