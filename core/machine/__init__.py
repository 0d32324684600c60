"""Reading the machine and one Python environment, without changing either."""
