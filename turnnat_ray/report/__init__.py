"""Showing results: views are built once, then drawn for the terminal and as HTML."""
