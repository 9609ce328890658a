"""Calibration, and the rewrites behind `quantize_model` and `luci_interp.passes`."""
