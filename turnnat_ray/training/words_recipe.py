"""The settings for training the word model."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from turnnat_ray.scoring.settings import Share
from turnnat_ray.training.stepped_recipe import SteppedRecipe


class WordsRecipe(SteppedRecipe):
    """The settings for training a model that reads the words around each silence."""

    backbone: Literal["words"]
    corpus: Annotated[str, Field(min_length=1)]
    """What the talk is called where the model is named."""
    language: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]
    """Its code, such as `en`."""
    vocabulary_size: Annotated[int, Field(ge=10, le=100_000)] = 1000
    """Rarer words all read alike, which keeps the model from learning the corpus's topics."""
    embedding_size: PositiveInt = 32
    tidied_share: Share = 0.4
    """The conversations that lose their fillers and repeats, as in a recogniser's text."""
    batch_size: PositiveInt = 256
    lr: PositiveFloat = 4e-3
    weight_decay: NonNegativeFloat = 0.3
