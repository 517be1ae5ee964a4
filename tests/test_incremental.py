"""An import that takes what it can from an earlier one equals a fresh import, and reads little."""

import errno
import gc
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from benchmarks import formats
from benchmarks.formats import write_lines
from jevbench.errors import JevbenchError
from jevbench.snapshot import library, parts, sections
from jevbench.snapshot.format import DERIVED, STORED
from jevbench.snapshot.importer import Logs, import_logs
from jevbench.sources import stamps, workers
from tests.changing_logs import CHANGES, FAMILIES, Folder
from tests.client_logs import Session, definition
from tests.helpers import write_json, write_log

TRIALS = int(os.environ.get("JEVBENCH_TRIALS", "3"))
ABOUT_STORAGE = ("name", "created", "sources", "parts", "layout", "catalog_of_offer")


def visible(snapshot):
    tables = {table: snapshot.read(table, [*STORED[table], *DERIVED[table]]).rows() for table in STORED}
    manifest = {name: value for name, value in asdict(snapshot.manifest).items() if name not in ABOUT_STORAGE}
    return tables | {"split": snapshot.split().rows(), "manifest": repr(manifest)}  # repr shows each dict's order


def follow(*sources, watch=iter, **options):
    return library.follow(Logs(list(map(str, sources)), **options), "logs", watch)


def freeze(*sources, watch=iter, **options):
    return library.freeze(Logs(list(map(str, sources)), **options), None, "frozen", watch)


def afresh(*sources, **options):
    return import_logs(Logs(list(map(str, sources)), **options), "logs", Path(tempfile.mkdtemp(dir="."), "fresh"))


def outcome(importing, *sources, **options):
    try:
        return visible(importing(*sources, **options))
    except JevbenchError as error:
        return str(error)


def files_read(*sources, importing=follow, **options):
    """By an import that must equal a fresh one."""
    read = set()
    snapshot = importing(*sources, watch=lambda paths: read.update(paths) or paths, **options)
    assert visible(snapshot) == visible(afresh(*sources, **options))
    return sorted(Path(path).name.removesuffix(".jsonl") for path in read)


def interrupted_after(files):
    def watch(paths):
        yield from paths[:files]
        raise KeyboardInterrupt

    return watch


def in_shares(*sources, **options):
    """As a large folder is followed, but in this process, which is quicker than starting workers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "cpu_count", lambda: 4)
        patch.setattr(workers, "WORTH_STARTING_BYTES", 0)
        patch.setattr(workers.Workers, "map", lambda _, function, items: map(function, items))
        return follow(*sources, **options)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=TRIALS, suppress_health_check=[HealthCheck.function_scoped_fixture], phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_after_any_changes_it_equals_a_fresh_import(monkeypatch, family, seed):
    rng = random.Random(f"{family} {seed}")
    monkeypatch.setattr(parts, "PART_ROWS", rng.choice([3, 12, 1000]))
    monkeypatch.setenv("JEVBENCH_HOME", tempfile.mkdtemp(dir="."))
    folder = Folder(tempfile.mkdtemp(dir="."), FAMILIES[family](rng), rng)
    for change in rng.sample([*CHANGES, *[Folder.append] * 3], len(CHANGES) + 3):
        change(folder)
        if rng.random() < 0.15:
            with suppress(KeyboardInterrupt, JevbenchError):
                follow(folder.path, watch=interrupted_after(rng.randrange(3)))
            rng.choice(CHANGES)(folder)
        sources = rng.choice([[folder.path]] * 4 + [[folder.path / "b", folder.path / "a"], [f"{folder.path}/*/*l"]])
        options = {"group_by": rng.choice(["task"] * 4 + ["folder"])}
        importing = rng.choice([follow] * 3 + [in_shares] * 2 + [freeze])
        assert outcome(importing, *sources, **options) == outcome(afresh, *sources, **options)


def session(name, clock=0, **about):
    log = Session(name, clock, **about)
    log.user(f"Ask {name}.")
    log.call("Read", f"Read by {name}.")
    log.reply("Done.")
    return log


def save(log, name=None):
    return write_lines(Path("logs", f"{name or log.name}.jsonl"), log.lines)


def grow(log, name=None):
    log.user("More.")
    log.reply("Done again.")
    save(log, name)


@pytest.fixture
def sessions(monkeypatch):
    """Eight that have been imported, two to a part."""
    monkeypatch.setattr(parts, "PART_ROWS", 3)
    logs = [session(f"s{number}", 100 * number) for number in range(8)]
    for log in logs:
        save(log)
    follow("logs")
    return logs


def test_only_a_changed_session_and_its_relatives_are_read(sessions):
    grow(sessions[3])
    assert files_read("logs") == ["s3"]
    save(session("s3", 350, agent="x"), "subagent")
    assert files_read("logs") == ["s3", "subagent"]
    write_json("logs/subagent.meta.json", {"agentType": "Explore"})
    assert files_read("logs") == ["s3", "subagent", "subagent.meta.json"]
    grow(fork := sessions[5].fork("fork", 9000))  # it does not name its original
    assert files_read("logs") == ["fork", "s5"]
    grow(fork)
    assert files_read("logs") == ["fork", "s5"]
    Path("logs/s5.jsonl").unlink()
    assert files_read("logs") == ["fork"]
    Path("logs/s0.jsonl").unlink()
    assert files_read("logs") == []


def test_a_side_file_counts_though_the_glob_leaves_it_out():
    save(session("s", agent="x"))
    for kind in ("Explore", "Planner"):
        write_json("logs/s.meta.json", {"agentType": kind})
        assert [run.agent for run in follow("logs/*.jsonl").conversations()] == [f"claude-code/{kind}"]


def test_a_subagents_side_file_is_followed_and_not_reported_as_left_out():
    write_lines(Path("logs", "agent-x.jsonl"), session("s", agent="x").lines)
    for kind in ("Explore", "Planner"):
        write_json("logs/agent-x.meta.json", {"agentType": kind})
        found = follow("logs")
        assert [run.agent for run in found.conversations()] == [f"claude-code/{kind}"]
        assert found.manifest.findings.left_out == {}


def test_logs_of_single_calls_are_read_together_and_saved_runs_alone():
    for seed, writer in enumerate([formats.chat, formats.chat, formats.litellm, formats.genai]):
        write_log(f"logs/{seed}.jsonl", writer, steps=5, seed=seed)
    follow("logs")
    write_log("logs/1.jsonl", steps=15, seed=1)
    assert files_read("logs") == ["1"]
    write_log("logs/2.jsonl", formats.litellm, steps=15, seed=2)
    assert files_read("logs") == ["2", "3"]


def test_other_groupings_subfolders_and_frozen_imports_use_the_cache_but_other_catalogs_do_not(sessions):
    assert files_read("logs", group_by="execution") == files_read("logs/s[12]*") == []
    grow(sessions[0])
    assert files_read("logs", importing=freeze) == ["s0"]
    assert len(files_read("logs", catalogs=[write_json("tools.json", [definition("Read")])])) == 8


def test_unchanged_parts_are_shared_and_outlive_the_import_that_wrote_them(sessions):
    def inodes(snapshot):
        return {file.stat().st_ino for file in snapshot.files("calls")}

    opened = follow("logs")
    before = visible(opened)
    grow(sessions[3])
    frozen = freeze("logs")
    assert len(inodes(frozen) & inodes(opened)) == 3 and visible(opened) == before
    del opened
    library.remove("logs")
    assert visible(frozen) == visible(afresh("logs"))


def test_a_session_that_grows_again_is_all_that_is_written(sessions):
    grow(sessions[3])
    before = follow("logs")
    grow(sessions[3])
    after = follow("logs")
    old, new = ({file.stat().st_ino: file for file in found.files("calls")} for found in (before, after))
    assert [pl.read_parquet(new[inode])["result"].to_list() for inode in new.keys() - old] == [["Read by s3."]]


def test_many_small_changes_leave_few_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_ROWS", 10)
    for number in range(20):
        save(session(f"s{number}", 100 * number))
        snapshot = follow("logs")
    assert snapshot.manifest.steps == 40 and snapshot.parts <= 7


def test_sql_and_the_report_equal_those_of_a_fresh_import(cli, monkeypatch):
    monkeypatch.setattr(parts, "PART_ROWS", 40)
    monkeypatch.setattr(sections, "SECTION_STEPS", 70)
    query = "SELECT * FROM steps JOIN calls USING (row) ORDER BY ALL"
    for seed in range(5):
        write_log(f"logs/{seed}.jsonl", steps=30, seed=seed, schema_fields=0)
    follow("logs")
    write_log("logs/1.jsonl", steps=70, seed=1, schema_fields=0)
    found = cli("sql", query, "logs", "--json").json, cli("report", "logs", "--json").json["results"]
    library.remove("logs")
    monkeypatch.setattr(parts, "PART_ROWS", 1000)
    assert (cli("sql", query, "logs", "--json").json, cli("report", "logs", "--json").json["results"]) == found


def stored_text(home):
    gc.collect()
    files = [file for file in home.rglob("*") if file.is_file()]
    return repr([pl.read_parquet(file).rows() if file.suffix == ".parquet" else file.read_bytes() for file in files])


@pytest.mark.parametrize("frozen_before", [False, True])
def test_the_text_of_a_deleted_log_goes_at_the_next_command(sessions, home, frozen_before):
    if frozen_before:
        freeze("logs")
    secret = Session("private", 250)
    secret.attach("prompt_snapshot", systemPrompt=["The private system."], tools=[definition("private_tool")])
    secret.call("private_tool", "The private result.")
    path = save(secret)
    follow("logs")
    follow("logs", group_by="folder")
    assert "private result" in stored_text(home)
    path.unlink()
    follow("logs")
    assert "private" not in stored_text(home).replace(str(Path.cwd()), "") and "Read by s2" in stored_text(home)


def test_a_file_that_grows_while_it_is_read_is_read_again(sessions):
    def growing(paths):
        yield from paths
        grow(sessions[1])

    grow(sessions[1])
    follow("logs", watch=growing)
    assert files_read("logs") == ["s1"]


def test_a_file_that_is_deleted_before_its_turn_is_left_out(sessions):
    grow(sessions[1])
    snapshot = follow("logs", watch=lambda paths: Path(paths[0]).unlink() or paths)
    assert snapshot.manifest.findings.left_out == {"files that are no logs": 1}
    assert files_read("logs") == []


@pytest.mark.parametrize(("changed", "wait"), [(999.995, 0.015), (999.0, 1.0), (999.9, 0), (2000.5, 0)])
def test_reading_waits_until_a_further_write_would_change_the_stamp(monkeypatch, changed, wait):
    waits = []
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    monkeypatch.setattr(time, "sleep", waits.append)
    stamps.wait_until_changes_show([(1, 5, 5, 1), (1, 5, 5, 2, 1, round(changed * 1e9), 5, 3)])
    assert waits == [pytest.approx(wait)]


@pytest.mark.parametrize("damaged", ["pieces.msgpack", "calls/00002.parquet"])
def test_nothing_is_taken_from_a_damaged_import(sessions, damaged):
    (follow("logs").folder / damaged).write_text("{")
    grow(sessions[0])
    assert len(files_read("logs")) == 8


def test_a_disk_without_hard_links(sessions, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    grow(sessions[0])
    assert files_read("logs") == ["s0"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(TRIALS))
def test_a_first_import_in_shares_equals_one_in_a_single_pass(family, seed):
    rng = random.Random(f"{family} {seed}")
    folder = Folder(tempfile.mkdtemp(dir="."), FAMILIES[family](rng), rng)
    for change in rng.sample([*CHANGES, *CHANGES], len(CHANGES)):
        change(folder)
    assert outcome(in_shares, folder.path) == outcome(afresh, folder.path)


def test_a_copy_in_another_share_than_its_original_is_counted_once():
    logs = [session(f"s{number}", 100 * number) for number in range(4)]
    grow(logs[0].fork("fork", 9000))
    for log in logs:
        save(log)
    snapshot = in_shares("logs")
    assert snapshot.manifest.steps == 9 and visible(snapshot) == visible(afresh("logs"))


def test_worker_processes_update_the_same(sessions, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_STARTING_BYTES", 0)
    grow(sessions[2].fork("fork", 9000))
    grow(sessions[6])
    assert files_read("logs") == ["fork", "s2", "s6"]


@pytest.mark.parametrize("at", ["parts._link", "importer.Draft.publish", "cache.keep", "cache._write", "folders.sweep"])
def test_a_kill_at_any_stage_of_an_update_loses_and_leaves_nothing(sessions, home, at):
    Path("logs/s3.jsonl").unlink()
    grow(sessions[6])
    program = f"""
import os, signal
from jevbench.snapshot import cache, folders, importer, library, parts
def arm(paths):
    {at} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    return paths
library.follow(importer.Logs(["logs"]), "logs", arm)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    files_read("logs")
    assert "Read by s3" not in stored_text(home) and len(list(home.glob("imports/[!.]*"))) == 1


def test_few_files_are_open_at_once():
    for number in range(100):
        save(session(f"s{number}", 100 * number))
        write_lines(Path("logs", f"other-{number}.jsonl"), [{"no": "log"}] * 300)
    program = """
import gc, resource
from jevbench.snapshot import importer, library
gc.disable()
resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
assert library.follow(importer.Logs(["logs"]), "logs", iter).manifest.steps == 200
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_name_that_is_no_text_gets_a_clear_error(cli, sessions):
    try:
        Path(os.fsdecode(b"logs/caf\xe9.jsonl")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert "is not UTF-8. Rename it" in cli("report", "logs", code=1).err
