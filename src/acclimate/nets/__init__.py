"""Layers only: encoders, heads, and the network that joins them."""
