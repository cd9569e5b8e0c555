"""The few plain sentences that a command's output and its report open with. None quotes speech."""
