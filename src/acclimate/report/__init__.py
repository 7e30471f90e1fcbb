"""The figures, and the page that shows a run to its user."""
