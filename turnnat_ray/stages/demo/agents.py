"""The demo's two versions of a synthetic agent, spliced from the bundled voices."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import pyarrow as pa

from turnnat_ray.audio.write import write_wav
from turnnat_ray.io import storage
from turnnat_ray.io.tables import write_csv
from turnnat_ray.perturb.splicing import scenes
from turnnat_ray.perturb.splicing.call import Call, Line
from turnnat_ray.perturb.splicing.voices import RATE, Voice

N_CALLS = 6
SCENES_PER_CALL = 2
NEW_FAULTS = ("cut_off", "talk_over", "slow_reply")
"""What the second version does in every call."""


def write_calls(folder: str, voices: Sequence[Voice], has_faults: bool) -> str:
    """Write one version's calls, and return their manifest. Equal scenarios have equal callers."""
    rows, controls = [], cycle(scenes.CONTROLS.values())
    for number in range(N_CALLS):
        first = 2 * number % len(voices)
        call = Call((voices[first], voices[first + 1]), np.random.default_rng(number))
        changed = [scenes.FAULTS[kind] if has_faults else scenes.exchange for kind in NEW_FAULTS]
        scenes.play(call, [*islice(controls, SCENES_PER_CALL), *changed])
        name = f"call_{number + 1}"
        write_wav(storage.join(folder, f"{name}.wav"), call.render((Line(), Line())), RATE)
        rows.append({"id": name, "audio_path": f"{name}.wav", "speakers": "caller,agent"})
    write_csv(manifest := storage.join(folder, "calls.csv"), pa.Table.from_pylist(rows))
    return manifest
