"""Frozen values that every layer shares: facts, the machine, findings, plans and events."""
