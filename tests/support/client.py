"""A client of an app in the test's own process."""

from fastapi.testclient import TestClient

_routes = []


def client_of(app, *arguments, **options):
    """All apps have the same routes, which FastAPI would analyse anew for each."""
    _routes[:] = _routes or app.routes
    app.router.routes = _routes
    return TestClient(app, *arguments, **options)
