"""What a voice agent does wrong."""
