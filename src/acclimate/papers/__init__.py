"""The papers' experiments: their recipes, their data sets, and running them."""
