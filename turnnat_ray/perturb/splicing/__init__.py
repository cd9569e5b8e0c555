"""Calls with a voice agent, spliced from recorded phrases, whose faults are known."""
