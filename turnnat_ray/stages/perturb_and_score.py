"""Perturbing and evaluating in one command."""

from turnnat_ray import storage
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.models.loading import describe_model
from turnnat_ray.perturb.settings import EDIT_TYPES
from turnnat_ray.stages.options.perturb import PerturbOptions
from turnnat_ray.stages.options.score import EvaluateOptions, PerturbAndScoreOptions, ScoringOptions
from turnnat_ray.stages.outcome import NOTHING_USABLE, Outcome, chain
from turnnat_ray.stages.perturb import generate_pairs
from turnnat_ray.stages.score import evaluate_pairs


def perturb_and_score(options: PerturbAndScoreOptions) -> Outcome:
    """Fill `generated/` with pairs and `scores/` with their evaluation."""
    describe_model(options)  # A missing model should stop the run before the perturbing does.
    input_fields = set(InputSettings.model_fields)
    chosen = options.perturbation_type
    generated = generate_pairs(
        PerturbOptions(
            **options.model_dump(include=input_fields | set(RunSettings.model_fields)),
            natural_csv=options.natural_csv,
            out_root=storage.join(options.output_dir, "generated"),
            types=EDIT_TYPES if chosen == "all" else (chosen,),
            per_type=options.per_type,
            split=options.split,
            seed=options.seed,
            turn_source=options.turn_source,
        )
    )
    if generated.exit_code == NOTHING_USABLE:
        return generated
    # The clips are already chosen and have two channels, but keep their source's faults.
    spent_fields = input_fields - {"allow_mono", "suppress_leakage"}
    scoring = EvaluateOptions(
        **options.model_dump(include=set(ScoringOptions.model_fields) - spent_fields),
        manifest=generated.summary["manifest"],
        output_dir=storage.join(options.output_dir, "scores"),
    )
    return chain([generated, evaluate_pairs(scoring)])
