"""Specialises a graph for its input shapes, lowers it, plans its memory and runs it."""
