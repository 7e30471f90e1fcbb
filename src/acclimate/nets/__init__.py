"""Encoders and heads, and the backbone that puts them together."""
