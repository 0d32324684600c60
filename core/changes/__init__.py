"""The only code that changes the machine, and what makes each change reversible."""
