"""Hold real calls with LiveKit Agents and Pipecat, and record the truth about their faults.

    pip install piper-tts
    python -m tools.rig voices VOICES
    python -m tools.rig calls OUT --voices VOICES --speech FOLDER --seeds 0:200
    python -m tools.rig settings OUT --voices VOICES --speech FOLDER

Each framework runs its own VAD, turn detection and interruption handling, in real time. The STT,
LLM, tool and TTS stages are scripted, and the caller is made of recorded speech. No fault is
spliced in, and no host is contacted once the voices are made. The truth comes from the script and
the line's record of playback, so it shares no code with the rules that it is used to judge.
LiveKit's licence forbids training on its model's output, so train nothing on these calls.
"""

import os

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
