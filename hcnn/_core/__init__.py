"""The compiled core. It trusts its callers, and imports nothing from the package above it."""
