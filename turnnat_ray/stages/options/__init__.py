"""Each command's options. These modules stay light, so that `--help` is instant."""
