"""The record of an edit that goes into a clip's JSON, for auditing."""

from dataclasses import asdict
from typing import Any

from turnnat_ray.perturb.edit import Candidate


def describe_edit(candidate: Candidate) -> dict[str, Any]:
    """Return `edit_meta`. Times are in the edited clip; `source_timeline_` twins are uncropped."""
    edit, start_ms = candidate.edit, candidate.start_ms
    times_ms = {"edit_start_ms": edit.span_ms[0], "edit_end_ms": edit.span_ms[1], **edit.times_ms}
    details = dict(edit.details)
    if "inserted_backchannels" in details:
        details["inserted_backchannels"] = [
            {
                "text": text,
                "start_ms": splice.start_ms - start_ms,
                "end_ms": splice.end_ms - start_ms,
                "source_start_ms": splice.donor_ms,
            }
            for text, splice in zip(details["inserted_backchannels"], edit.splices, strict=True)
        ]
    return {
        "edit_type": edit.edit_type,
        "num_edits": 1,
        "edits": [
            {
                "edit_type": edit.edit_type,
                **details,
                **{name: time_ms - start_ms for name, time_ms in times_ms.items()},
                **{f"source_timeline_{name}": time_ms for name, time_ms in times_ms.items()},
            }
        ],
        "source_splices": [asdict(splice) for splice in edit.splices],
        "short_context": {
            "enabled": True,
            "crop_start_ms": start_ms,
            "crop_end_ms": start_ms + candidate.edited_length_ms,
            "source_crop_start_ms": start_ms,
            "source_crop_end_ms": start_ms + candidate.natural_length_ms,
        },
    }
