"""Spans: what a run did, when, and at what cost."""
