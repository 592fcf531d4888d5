"""The `json` protocol for SmolLM2: several narrow requests in place of one open one.

It was trained to list all of a request's calls at once, and not to read results: shown one, it
calls again, whether or not the work is done. So what comes next is decided here, and the model
is asked only to split a job, to write a call, or to put results into words.
"""
