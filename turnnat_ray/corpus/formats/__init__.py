"""A short reader for each format of annotations and transcripts, all onto one type."""
