"""Future-voice-activity (FVAD) models and their loading."""
