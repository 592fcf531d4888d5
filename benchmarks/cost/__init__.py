"""What an agent itself costs at each step, beside its peers and a bare loop."""
