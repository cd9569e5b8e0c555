// Turning the report's μ-law audio into plain 16-bit WAV, which every browser plays and seeks in.

const HEADER_BYTES = 44;

/** As G.711 defines it. */
function expanded(byte) {
  const bits = ~byte;
  const level = ((((bits & 0x0f) << 3) + 0x84) << ((bits >> 4) & 7)) - 0x84;
  return bits & 0x80 ? -level : level;
}

export function wavOf(base64, rate) {
  const codes = atob(base64);
  const wav = new DataView(new ArrayBuffer(HEADER_BYTES + 2 * codes.length));
  for (const [at, tag] of [
    [0, "RIFF"],
    [8, "WAVEfmt "],
    [36, "data"],
  ]) {
    new Uint8Array(wav.buffer).set(new TextEncoder().encode(tag), at);
  }
  for (const [at, number] of [
    [4, wav.byteLength - 8],
    [16, 16],
    [24, rate],
    [28, 2 * rate],
    [40, 2 * codes.length],
  ]) {
    wav.setUint32(at, number, true);
  }
  // Linear, one channel, two bytes a frame, and 16 bits.
  for (const [at, number] of [
    [20, 1],
    [22, 1],
    [32, 2],
    [34, 16],
  ])
    wav.setUint16(at, number, true);
  for (let n = 0; n < codes.length; n++)
    wav.setInt16(HEADER_BYTES + 2 * n, expanded(codes.charCodeAt(n)), true);
  return new Blob([wav], { type: "audio/wav" });
}
