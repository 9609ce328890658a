"""Measures what quantization costs, finds the layers to blame, and picks a remedy."""
