"""What a user has had the agent remember. Start at `middleware.py`."""
