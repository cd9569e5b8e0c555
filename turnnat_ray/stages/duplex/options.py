"""Options of `duplex-bench`."""

from turnnat_ray.corpus.listed import Manifest
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.limits import LimitSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command


class DuplexBenchOptions(LimitSettings, InputSettings, RunSettings):
    """Give Full-Duplex-Bench v1's take-over rates, latencies and backchannel frequency."""

    manifest: Manifest
    """The benchmark's folder, a folder with one for each model, or a manifest with the columns
    task and task_time_s."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the input's name>-duplex."""
    group_by: str | None = None
    """Compare the models that this column of the manifest names. Folders need none."""
    pair_by: str | None = None
    """Pair the groups' samples on this column. Folders need none."""


COMMANDS = [
    Command(
        "duplex-bench",
        DuplexBenchOptions,
        "score_duplex_bench",
        "needs",
        page="duplex_page",
        legend="duplex.names:DUPLEX",
        positionals=("manifest",),
        examples={
            "A folder for each model, laid out as the benchmark does": "outputs/",
            "Two-channel recordings in a manifest": "samples.csv --group-by model",
        },
        common="output_dir group_by pair_by speakers fail_if limit address workers",
    )
]
