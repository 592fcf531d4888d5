"""Ready-made tools. Each is an ordinary LangChain tool that declares its effect.

For the command to offer a new one, add it to `build_tools` (`runs/build.py`). An optional one also
needs a setting (`runs/settings.py`) and a flag (`cli/options.py`).
"""

from typing import TYPE_CHECKING

from thinkact.lazy import exporter

if TYPE_CHECKING:
    from thinkact.tools.calculator import calculate
    from thinkact.tools.clock import current_time
    from thinkact.tools.code.tool import code_tool
    from thinkact.tools.documents.tools import document_tools
    from thinkact.tools.files import file_tools
    from thinkact.tools.mail import email_tool
    from thinkact.tools.mcp.tools import mcp_tools
    from thinkact.tools.sql.tools import sql_tools
    from thinkact.tools.web.tools import web_tools

__all__ = [
    "calculate",
    "code_tool",
    "current_time",
    "document_tools",
    "email_tool",
    "file_tools",
    "mcp_tools",
    "sql_tools",
    "web_tools",
]

__getattr__ = exporter(
    __name__,
    calculate="calculator",
    code_tool="code.tool",
    current_time="clock",
    document_tools="documents.tools",
    email_tool="mail",
    file_tools="files",
    mcp_tools="mcp.tools",
    sql_tools="sql.tools",
    web_tools="web.tools",
)
