"""Providers and the embedded engine."""
