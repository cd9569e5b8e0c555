"""`perturb-and-score`: `perturb`, and then `evaluate` on its pairs."""

import logging
from dataclasses import replace

from turnnat_ray.commands import perturb as perturbing
from turnnat_ray.commands.options.judging import EvaluateOptions, ScoringOptions
from turnnat_ray.commands.options.making import PerturbAndScoreOptions
from turnnat_ray.commands.options.perturbing import PerturbOptions
from turnnat_ray.commands.outcome import NOTHING_USABLE, Outcome, joined_outcomes
from turnnat_ray.commands.planning import Cost, InputLoad, StageSpec
from turnnat_ray.commands.score import evaluate, scoring_cost, scoring_models
from turnnat_ray.corpus.manifest import read_pairs
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.io import storage
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.perturb.settings import EDIT_TYPES
from turnnat_ray.summary.summarisers import planned_pair_figures

log = logging.getLogger(__name__)

_INPUT_FIELDS = set(InputSettings.model_fields)


def _perturb_options(options: PerturbAndScoreOptions) -> PerturbOptions:
    chosen = options.perturbation_type
    return PerturbOptions(
        **options.model_dump(include=_INPUT_FIELDS | set(RunSettings.model_fields)),
        natural_csv=options.natural_csv,
        out_root=storage.join(options.output_dir, "generated"),
        types=EDIT_TYPES if chosen == "all" else (chosen,),
        per_type=options.per_type,
        split=options.split,
        seed=options.seed,
        turn_source=options.turn_source,
    )


def spec(options: PerturbAndScoreOptions) -> StageSpec:
    """Declare `perturb-and-score`."""
    first = perturbing.spec(_perturb_options(options))

    def cost(load: InputLoad) -> Cost:
        made = first.cost(load)
        assert made.clips
        scored = scoring_cost(options, made.clips)
        return made._replace(
            cpu_s=made.cpu_s + made.clips.hearing_s + scored.cpu_s,
            note="; ".join(filter(None, [made.note, scored.note])),
        )

    return replace(
        first,
        output=options.output_dir,
        models=scoring_models(options),
        cost=cost,
        figures=lambda _: planned_pair_figures(_perturb_options(options).types),
    )


def perturb_and_score(options: PerturbAndScoreOptions) -> Outcome:
    """Fill `generated/` with pairs and `scores/` with their evaluation, whose tables it returns."""
    planned_pair_figures(_perturb_options(options).types).require(options.fail_if)
    describe_model(options)  # A missing model should stop the run before the perturbing does.
    if options.whisper:
        Transcriber.of(options.whisper)
    if not options.quotes:
        log.warning("--no-quotes holds for scores/; generated/ has the clips and their transcripts")
    generated = perturbing.generate_pairs(_perturb_options(options))
    if generated.exit_code == NOTHING_USABLE:
        return generated
    # The clips are already chosen and have two channels, but keep their source's faults.
    spent_fields = _INPUT_FIELDS - {"allow_mono", "suppress_leakage", "speakers", "trust_timing"}
    scoring = EvaluateOptions(
        **options.model_dump(include=set(ScoringOptions.model_fields) - spent_fields),
        manifest=generated.summary["manifest"],
        output_dir=storage.join(options.output_dir, "scores"),
    )
    # A type that found no place fails its limit with the results at hand, and is not refused.
    scored = evaluate(read_pairs(scoring.manifest, scoring), scoring)
    # What is caught is the answer, so it is printed first.
    return replace(
        joined_outcomes([generated, scored]), display=joined_outcomes([scored, generated]).display
    )
