"""The HTTP server: REST, AG-UI, chat completions and the page."""
