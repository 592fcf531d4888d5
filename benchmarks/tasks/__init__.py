"""Public tasks, solved by thinkact and by its peers on one model. See docs/benchmarks.md."""
