"""The speech recogniser: Whisper's words, on the edges of the speech activity."""
