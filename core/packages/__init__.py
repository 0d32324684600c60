"""Python distributions as their metadata describes them: names, files and requirements."""
