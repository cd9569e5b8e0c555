"""Charts as SVG, which the report embeds, `--export svg` writes and a notebook shows."""
