"""The serving certificate: where it comes from, and how it is renewed."""
