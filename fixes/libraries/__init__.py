"""Fixes for shared libraries that are missing, hidden by another copy, or too old."""
