"""Exports brabo's PostgreSQL to its snapshot JSON, through psql."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from jevbench.brabo.settings import BraboDatabase
from jevbench.errors import JevbenchError, UsageError
from jevbench.observer import Observer
from jevbench.scratch import Scratch
from jevbench.snapshot.library import default_name
from jevbench.storage import child_environment, real_path, refuse_inside_git, replacing

_INSTANT = """to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""
_SESSIONS = """(SELECT s.id, s.project_id, s.status, s.termination_reason, p.slug
    FROM sessions s JOIN projects p ON p.id = s.project_id WHERE :'slug' IN ('', p.slug)) s"""
_QUERIES = {
    "eventos": f"""SELECT session_id AS sessao, seq, type AS tipo, actor_kind AS "atorTipo", actor_id AS ator,
        {_INSTANT} AS em, s.project_id AS "projetoId", payload, e.id
        FROM session_events e JOIN {_SESSIONS} ON s.id = session_id ORDER BY session_id, seq""",
    "usos": f"""SELECT session_id AS sessao, actor_id AS ator, {_INSTANT} AS em, model_name AS modelo,
        input_tokens AS entrada, output_tokens AS saida, cost_micros AS "custoMicros"
        FROM token_usage JOIN {_SESSIONS} ON s.id = session_id WHERE actor_kind = 'agent'
        ORDER BY created_at, session_id, actor_id""",
    "sessoes": f"""SELECT id, project_id AS "projetoId", slug AS projeto, status, termination_reason AS motivo
        FROM {_SESSIONS} ORDER BY id""",
    "instrucoes": 'SELECT project_id AS "projetoId", agent AS ator, content AS conteudo FROM agent_instructions',
    "tarefas": 'SELECT id, story_id AS "storyId", title, description FROM tasks',
    "historias": "SELECT id, title, description, rf, rnf, dod FROM stories",
    "modulos": """SELECT DISTINCT ON (project_id) project_id AS "projetoId", modules AS modulos
        FROM module_maps ORDER BY project_id, version DESC""",
    "acoes": """SELECT id, status, execution_result, rejection_reason FROM proposed_actions
        WHERE action_type IN ('terminal', 'write_file')""",
}
_SCRIPT = "\n".join(
    [
        "SET client_encoding = 'UTF8';",
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;",
        *(f"\\echo {name}\nSELECT row_to_json(r) FROM ({query}) r;" for name, query in _QUERIES.items()),
        "COMMIT;\n",
    ]
)


def fetch_if_due(
    database: BraboDatabase,
    saved_as: str | None,
    write_temporary: Callable[[str, Callable[[Path], None]], Path],
    observer: Observer,
) -> str | None:
    """Export the database, unless none is given or a saved export will do. Returns the path of a new export.

    With no `saved_as`, it goes to `write_temporary`, which takes a file's name and the function that writes it.
    """
    if not database.is_given and (database.refetch or (database.project and not saved_as)):
        raise UsageError("--refetch and --project need --database-url or --container.")
    if database.is_given and not saved_as:
        return str(write_temporary(default_name(database.project or "brabo"), partial(export, database)))
    if database.is_given and saved_as and (database.refetch or not Path(saved_as).exists()):
        export(database, Path(saved_as))
        return saved_as
    if database.is_mentioned:
        observer.notice(f"Using {saved_as} as it was saved; --refetch reads the database again.")
    return None


def export(database: BraboDatabase, path: Path) -> None:
    refuse_inside_git(path)
    command, password = _command(database)
    environment = {"PGCONNECT_TIMEOUT": "15"} | child_environment() | ({"PGPASSWORD": password} if password else {})
    with (
        Scratch(real_path(path).parent) as drafts,
        replacing(path, drafts) as file,
        tempfile.TemporaryFile() as script,
        tempfile.TemporaryFile() as errors,
    ):
        script.write(_SCRIPT.encode())
        script.seek(0)
        try:
            psql = subprocess.Popen(command, stdin=script, stdout=subprocess.PIPE, stderr=errors, env=environment)
        except FileNotFoundError:
            raise JevbenchError(f"{command[0]} is not installed, or not on the PATH. Install it.") from None
        with psql:
            assert psql.stdout
            counts = _write_document(psql.stdout, file)
        if psql.returncode:
            errors.seek(0)
            message = " ".join(errors.read().decode(errors="replace").split())
            raise JevbenchError(f"psql failed: {message.replace(password, '***') if password else message}")
        if database.project and not counts.get(b"sessoes"):
            raise JevbenchError(f"No project with sessions has the slug {database.project!r}. Check --project.")


def _write_document(lines: IO[bytes], file: IO[bytes]) -> dict[bytes, int]:
    counts: dict[bytes, int] = {}
    array = b""
    for line in map(bytes.strip, lines):
        if line.startswith(b"{"):
            file.write(b"," + line if counts[array] else line)
            counts[array] += 1
        elif line:
            file.write(b'%s"%s":[' % (b"]," if counts else b"{", line))
            array, counts[line] = line, 0
    file.write(b"]}\n")
    return counts


def _command(database: BraboDatabase) -> tuple[list[str], str]:
    """The psql command line, and the password that is kept off it."""
    if bool(database.url) == bool(database.container):
        raise UsageError("Give exactly one of --database-url and --container.")
    settings = ("ON_ERROR_STOP=1", "FETCH_COUNT=5000", f"slug={database.project or ''}")
    psql = ["psql", "-XqAtw", *(f"--set={setting}" for setting in settings)]
    if database.container:
        login = [f"--username={database.user}", f"--dbname={database.name}"]
        return ["docker", "exec", "-i", "--", database.container, *psql, *login], ""
    invalid = UsageError("--database-url must be postgresql://user:password@host/name, with a URL-encoded password.")
    try:
        url = urlsplit(database.url or "")
    except ValueError:
        raise invalid from None
    if url.scheme not in ("postgres", "postgresql") or url.fragment or "@" in url.path + url.query.partition("=")[0]:
        raise invalid
    login_text, at, host = url.netloc.rpartition("@")
    user, _, password = login_text.partition(":")
    options = []
    for option in filter(None, url.query.split("&")):
        if option.startswith("password="):
            password = option.removeprefix("password=")
        else:
            options.append(option)
    query = "?" + "&".join(options) if options else ""
    return [*psql, f"--dbname={url.scheme}://{user}{at}{host}{url.path}{query}"], unquote(password)
