"""Finding the tables and views of a Postgres database that could show a journal's threads."""

from typing import Any, NamedTuple

# Ours, its queue's, and those of LangGraph's own checkpointer.
_JOURNAL_TABLES = r"""
SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'r' AND c.oid >= 16384 AND (
    n.nspname = 'thinkact_queue'
    OR c.relname LIKE 'thinkact\_%' AND c.relnamespace IN (
        SELECT relnamespace FROM pg_class WHERE relname = 'thinkact_version')
    OR 2 = (SELECT count(*) FROM pg_attribute
        WHERE attrelid = c.oid AND attname IN ('thread_id', 'checkpoint_ns')))"""
# What is built in has an oid below 16384. pg_depend leaves that out, so the view's tree is read.
_USED_BY_VIEWS = r"""
SELECT DISTINCT ev_class AS reader, found[1] = 'relid' AS is_relation, found[2]::oid AS used
FROM pg_rewrite,
    regexp_matches(ev_action::text, ':(relid|funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') found
WHERE ev_class >= 16384 AND found[2] <> '0'"""
# There is no telling what these read: a foreign table, a view of the server's statistics, and a
# view with a function that may run a query. Those that only compute are stable and parallel-safe.
_OPAQUE = f"""
SELECT oid FROM pg_class WHERE relkind = 'f'
UNION SELECT reader FROM ({_USED_BY_VIEWS}) uses
WHERE CASE WHEN is_relation THEN used < 16384 ELSE NOT EXISTS (
    SELECT FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE p.oid = used AND provolatile <> 'v' AND proparallel = 's'
    AND (p.oid < 16384 OR lanname = 'c')) END"""
_WITH_THEIR_VIEWS = f"""
WITH RECURSIVE uses AS MATERIALIZED ({_USED_BY_VIEWS}), private(oid) AS (
    SELECT unnest(%s::oid[])
    UNION SELECT reader FROM uses JOIN private ON is_relation AND used = private.oid)
SELECT c.oid, nspname, relname, pg_table_is_visible(c.oid)
FROM private JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace"""
# A query can switch to any role of which the session's is a member.
_HAS_RIGHTS = """
SELECT EXISTS (
    SELECT FROM pg_roles r, unnest(%s::oid[]) private
    WHERE pg_has_role(session_user, r.oid, 'MEMBER') AND (
        rolcreaterole OR rolname IN
            ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
        OR r.oid = (SELECT relowner FROM pg_class WHERE oid = private)
        OR has_any_column_privilege(r.oid, private, 'SELECT, INSERT, UPDATE')
        OR has_table_privilege(r.oid, private, 'DELETE, TRUNCATE, TRIGGER')))"""


class Privacy(NamedTuple):
    reaches_journal: bool = False
    """The role has rights on a journal, so no SQL of the model's may run on the server."""
    hidden: frozenset[str] = frozenset()
    """Names as in `TableSchema.name`."""


def privacy_of(driver: Any) -> Privacy:
    """Ask anew for each statement, since a journal can be made or granted at any time."""
    tables = [oid for (oid,) in driver.execute(_JOURNAL_TABLES)]
    if not tables:
        return Privacy()
    private = driver.execute(_WITH_THEIR_VIEWS, [tables]).fetchall()
    [has_rights] = driver.execute(_HAS_RIGHTS, [[oid for oid, *_ in private]]).fetchone()
    if has_rights:
        opaque = [oid for (oid,) in driver.execute(_OPAQUE)]
        private += driver.execute(_WITH_THEIR_VIEWS, [opaque]).fetchall()
    qualified = {f"{schema}.{name}" for _, schema, name, _ in private}
    bare = {name for _, _, name, is_in_search_path in private if is_in_search_path}
    return Privacy(has_rights, frozenset(qualified | bare))
