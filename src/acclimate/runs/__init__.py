"""The run folder, and the user's answers."""
