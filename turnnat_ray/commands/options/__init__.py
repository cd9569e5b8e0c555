"""Each command's options. These modules import nothing heavy, so that help is instant."""
