// What a served page asks of `turnnat report --serve`. Each address is relative to the token's.

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("turnnat report --serve no longer answers");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Takes `{ id }` or `{ search }`, and returns those recordings' rows and moments. */
export async function fetchRecordings(query) {
  return (await ask(`recordings?${new URLSearchParams(query)}`)).json();
}

export async function fetchAudio(audio, [start, end]) {
  return (await ask(`audio?${new URLSearchParams({ audio, start_s: start, end_s: end })}`)).blob();
}

export function postMark(mark) {
  return ask("marks", { method: "POST", body: JSON.stringify(mark), keepalive: true });
}
