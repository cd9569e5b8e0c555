"""What each command says of its results, built once as a `Page` or as a list of blocks."""
