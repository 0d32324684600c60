"""One file for each tool that installs packages. Each defines INSTALLER, and is found by that."""
