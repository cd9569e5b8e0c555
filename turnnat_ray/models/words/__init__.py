"""The word model: how well the words on both sides of a silence fit who spoke next."""
