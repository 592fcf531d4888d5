"""Checkpoints, messages, effects and thread locks in one database."""
