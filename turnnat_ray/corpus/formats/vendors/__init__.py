"""The JSON of speech services. Each `read` returns None for a document of another shape."""
