"""Steps for the user to take, exact for this machine."""
