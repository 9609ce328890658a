"""Builds models from Python, inferring types and shapes call by call."""
