"""What tools print that names no cause: harmless lines, outcomes, versions, and shared shapes."""
