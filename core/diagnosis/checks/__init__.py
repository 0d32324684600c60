"""Faults found by reading the machine, with no failing command."""
