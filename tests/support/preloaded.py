"""Imported by the fork server alone, so that the processes forked from it start warm."""

import gc
from importlib import import_module

MODULES = """
    alembic.command alembic.config anyio._backends._asyncio httpcore2
    langchain_core.tracers.context prompt_toolkit psycopg pytest sqlalchemy.dialects.postgresql
    sqlalchemy.dialects.sqlite truststore uvicorn.lifespan.off uvicorn.protocols.http.auto
    uvicorn.protocols.websockets.auto
    thinkact.cli.app thinkact.cli.display thinkact.models.completions thinkact.runs.queue
    thinkact.runs.runner thinkact.server.hosting thinkact.tools.calculator thinkact.tools.clock
    thinkact.tools.code.tool thinkact.tools.mail thinkact.tools.sql.duckdb_source
    thinkact.tools.sql.tools tests.support.serving
"""

gc.set_threshold(50_000)
for name in MODULES.split():
    import_module(name)
# Or each process walks the whole heap, and so copies it.
gc.freeze()
