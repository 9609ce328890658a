"""What the tests share: small models, the oracle, assertions and the corpus."""
