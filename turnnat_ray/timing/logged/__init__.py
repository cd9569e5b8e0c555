"""A voice agent's own log: what it holds, and how it is set against the recording."""
