"""Fixes for everything that compiles."""
