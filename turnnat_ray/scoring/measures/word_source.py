"""Where a recording's words came from."""

import pyarrow as pa

from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Detail

TRANSCRIPT, WHISPER, EXCERPTS = "transcript", "whisper", "whisper excerpts"


def _source(analysis: Analysis) -> str | None:
    conversation = analysis.conversation
    if conversation.words:
        return WHISPER if conversation.is_transcribed else TRANSCRIPT
    return EXCERPTS if conversation.excerpts else None


WORDS_FROM = Detail("words_from", pa.string(), _source, basis=Basis.NOTHING)
LANGUAGE = Detail(
    "words_language",
    pa.string(),
    lambda a: a.conversation.language if a.conversation.words else None,
    basis=Basis.NOTHING,
)

DECLARED = (WORDS_FROM, LANGUAGE)
