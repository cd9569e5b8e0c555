// How times, counts and names are written.

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const minutes = Math.floor(whole / 60);
  const two = (n) => String(n).padStart(2, "0");
  const start = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${start}:${two(whole % 60)}`;
}

export const numeral = (n) => n.toLocaleString("en");

export const counted = (n, noun) => `${numeral(n)} ${noun}${n === 1 ? "" : "s"}`;

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, Math.max(0, most - 1))}…` : text;
