"""Types, immutable graphs, the operator protocol, and the steps that operators lower to."""
