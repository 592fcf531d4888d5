from tests.loop.rig import one_certificate, rig, serve, waits  # noqa: F401
