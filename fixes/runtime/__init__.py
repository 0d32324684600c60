"""Fixes for how a program is started: its variables, its environment and its GPUs."""
