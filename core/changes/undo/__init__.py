"""Backing up files before a change, and putting them back."""
