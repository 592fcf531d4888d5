"""Declaring, approving, running and recording tool calls."""
