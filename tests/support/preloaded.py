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


def fill_caches():
    """With what each process would make for itself. It must start no thread."""
    from thinkact import create_agent
    from thinkact.testing import ScriptedModel
    from thinkact.tools import calculate, code_tool
    from thinkact.views.render import _templates

    create_agent(ScriptedModel([]), [code_tool([calculate])])
    for template in _templates.list_templates(["html"]):
        _templates.get_template(template)


fill_caches()
# Or each process walks the whole heap, and so copies it.
gc.freeze()
