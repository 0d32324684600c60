"""Fixes that install a published wheel."""
