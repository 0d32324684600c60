"""Faults that a Dockerfile or a requirements file shows, and the edits that fix them."""
