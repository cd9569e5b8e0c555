"""Turn ISIP's Switchboard word alignments (OpenSLR resource 5) into a Parquet corpus of spans.

python tools/switchboard_to_parquet.py swb_ms98_transcriptions data/switchboard.parquet
"""

import re
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

SCHEMA = pa.schema(
    {
        "conversation": pa.string(),
        "channel": pa.int8(),
        "start": pa.float32(),
        "end": pa.float32(),
        "text": pa.string(),
    }
)
NOT_WORDS = {"[silence]", "[noise]", "[laughter]", "[vocalized-noise]", "<b_aside>", "<e_aside>"}


def plain(word):
    """Drop the transcribers' marks: `[laughter-yes]`, `[said/meant]`, `cut[off]-`, `them_1`."""
    word = re.sub(r"^\[laughter-(.*)\]$", r"\1", word)
    word = re.sub(r"^\[(.*)/.*\]$", r"\1", word)
    return re.sub(r"\[.*?\]|[{}]|_\d$", "", word)


def spans(path):
    conversation, side = path.name[:6], path.name[6]
    for line in path.read_text().splitlines():
        _, start, end, word = line.split()
        if word not in NOT_WORDS:
            times = round(float(start), 3), round(float(end), 3)
            yield conversation, "AB".index(side), *times, plain(word)


def main(folder, output):
    paths = list(Path(folder).rglob("sw*-ms98-a-word.text"))
    if not paths:
        sys.exit(f"{folder} holds no sw*-ms98-a-word.text files")
    rows = sorted((row for path in paths for row in spans(path)), key=lambda r: (r[0], r[2]))
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), schema=SCHEMA), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
