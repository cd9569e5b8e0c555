// The page's address, which holds the filters and what is chosen: #kind=…&recording=…&at=….

/** Returns its parts, or null where it only names a section. */
export function readAddress() {
  const text = location.hash.slice(1);
  return text.includes("=") ? Object.fromEntries(new URLSearchParams(text)) : null;
}

export function addressOf(parts) {
  const given = Object.entries(parts).filter(([, value]) => value !== "" && value !== undefined);
  return `#${new URLSearchParams(given)}`;
}

/** Returns the parts that name a row and, if given, a moment or a `side` and `time` in it. */
export const placeOf = ({ data }, row, within) => ({
  recording: row.id,
  of: row.group,
  at: within && (within.start_s?.toFixed(2) ?? `${Number(within.time.toFixed(1))}`),
  is: within?.kind,
  clip: within?.side ? data.sides[1] : "",
});

/** Undoes `placeOf`. The group and the kind may be left out, and any time will do. */
export function findPlace({ everyRow, data }, parts) {
  const row = everyRow.find(
    (one) => one.id === parts.recording && (parts.of ?? one.group) === one.group,
  );
  const side = parts.clip && parts.clip === data.sides[1] ? 1 : 0;
  const time = Math.min(Math.max(0, Number(parts.at)), row?.duration_s ?? Infinity);
  const isIt = (one) =>
    one.side === side && Math.abs(one.start_s - time) < 0.01 && (parts.is ?? one.kind) === one.kind;
  return { row, moment: row?.moments.find(isIt), side, time };
}
