"""The one loop behind every view: replay, diagnose, plan, ask, execute, verify."""
