"""Sending a job to a cluster."""
