"""Snapshots that are shared, removed, evicted and swept."""

import errno
import gc
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import BaseFileLock

import jevbench
from jevbench.errors import JevbenchError, UsageError
from jevbench.snapshot import cache, library
from jevbench.snapshot.importer import Draft, Logs
from tests.helpers import ROOT, spawn, wait_until, write_json, write_log

READER = """
from jevbench.snapshot import library
snapshot = library.named("log")
print(flush=True)
input()
print(len(snapshot.read("steps", ["id"])))
"""


def small_log(path, seed=1, steps=20):
    return write_log(path, steps=steps, seed=seed, schema_fields=0, result_words=3)


def follow(*sources, **settings):
    return library.follow(Logs(list(map(str, sources)), **settings), library.default_name(str(sources[0])), iter)


def freeze(source, name=None, watch=iter):
    return library.freeze(Logs([str(source)]), name, library.default_name(str(source)), watch)


def ids(snapshot):
    return snapshot.read("steps", ["id"])["id"].to_list()


def names(kind):
    return sorted(snapshot.name for snapshot in library.listed(kind))


def leftovers(home):
    """Everything under the two folders that hold log text, once this process has let go of its snapshots."""
    gc.collect()
    return sorted(path.relative_to(home).as_posix() for path in home.glob("*/*"))


def test_a_reader_keeps_what_it_opened_while_the_logs_change(home):
    small_log("logs/b.jsonl")
    opened = follow("logs")
    before = ids(opened)
    small_log("logs/a.jsonl", seed=2)
    assert len(ids(follow("logs"))) > len(before) and ids(opened) == before
    del opened
    assert len(leftovers(home)) == 1


def test_a_reader_keeps_a_removed_snapshot_while_its_name_is_used_again(home):
    opened = freeze(small_log("log.jsonl"))
    before = ids(opened)
    assert library.remove("log").still_open and library.named("log") is None
    newer = ids(freeze(small_log("log.jsonl", seed=2)))
    assert ids(library.named("log")) == newer != before == ids(opened)
    del opened
    assert len(leftovers(home)) == 1 and names("snapshots") == ["log"]
    assert not library.remove("log").still_open and leftovers(home) == []


def test_an_analysis_outlives_the_removal_of_its_logs(home):
    log = small_log("log.jsonl", steps=100)
    wanted = jevbench.analyze(log).to_dict()
    library.remove("log")
    analysis = jevbench.analyze(log)
    small_log(log, seed=2)
    jevbench.analyze(log).to_dict()
    library.remove("log")
    assert analysis.to_dict() == wanted
    del analysis
    assert leftovers(home) == []


@pytest.mark.parametrize("killed", [False, True])
def test_files_that_another_process_reads_go_when_it_ends(cli, home, killed):
    steps = cli("import", small_log("log.jsonl"), "--json").json["snapshot"]["steps"]
    gc.collect()
    with subprocess.Popen([sys.executable, "-c", READER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        assert "still reads" in cli("remove", "log").err
        if killed:
            reader.kill()
            reader.wait()
            cli("snapshots")
        else:
            assert int(reader.communicate(b"\n")[0]) == steps
    assert leftovers(home) == []


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_end_its_parents_lease():
    opened = freeze(small_log("log.jsonl"))
    if (child := os.fork()) == 0:
        del opened
        os._exit(0)
    os.waitpid(child, 0)
    assert library.remove("log").still_open and ids(opened)


def test_many_open_snapshots_take_one_open_file():
    freeze(small_log("log.jsonl"))
    before = len(list(Path("/dev/fd").iterdir()))
    opened = [library.named("log") for _ in range(50)]
    assert all(opened) and len(list(Path("/dev/fd").iterdir())) <= before + 1


def test_a_name_that_is_taken_during_an_import_is_not_overwritten():
    small_log("a/logs/x.jsonl", seed=1)
    small_log("b/logs/x.jsonl", seed=2)

    def meanwhile(source, name=None):
        return lambda files: freeze(source, name) and iter(files)

    assert freeze("a/logs", watch=meanwhile("b/logs")).name == "logs-2"
    assert [ids(library.named(name))[0] for name in ("logs", "logs-2")] == ["run-2-0:0", "run-1-0:0"]
    with pytest.raises(UsageError, match="exists"):
        freeze("a/logs", "march", meanwhile("b/logs", "march"))
    assert ids(library.named("march"))[0] == "run-2-0:0"
    assert freeze(small_log("same.jsonl", seed=3), watch=meanwhile("same.jsonl")).name == "same"
    assert names("snapshots") == ["logs", "logs-2", "march", "same"]


def test_a_name_is_chosen_and_taken_in_one_step(monkeypatch):
    publish = Draft.publish
    monkeypatch.setattr(Draft, "publish", lambda *arguments: time.sleep(0.1) or publish(*arguments))
    sources = [small_log(f"{seed}/log.jsonl", seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        frozen = list(pool.map(freeze, sources))
    assert [ids(library.named(snapshot.name))[0] for snapshot in frozen] == [f"run-{n}-0:0" for n in range(6)]


def test_every_spelling_of_a_growing_folder_shares_one_import(home):
    Path("link").symlink_to("logs")
    for day in range(3):
        small_log(f"logs/{day}.jsonl", seed=day)
        files = sorted(Path("logs").iterdir())
        spellings = [["logs"], ["./logs/"], ["link"], ["logs/*.jsonl"], ["lo*/**/*"], files]
        assert len({follow(*sources).folder for sources in spellings}) == 1
        follow(*reversed(files))
        assert len(leftovers(home)) == 1


def test_a_shared_import_goes_by_the_name_that_was_typed(home):
    log = small_log("logs/march.jsonl")
    assert [follow(source).name for source in ("logs", log)] == ["logs", "march"]
    library.remove("march")
    assert leftovers(home) == []


def test_a_part_of_the_logs_or_other_options_do_not_evict_the_whole():
    small_log("logs/a/x.jsonl", seed=1)
    small_log("logs/b/x.jsonl", seed=2)
    follow("logs")
    follow("logs/a")
    follow("logs", group_by="folder")
    assert names("imports") == ["a", "logs", "logs"]


def test_remove_leaves_no_import_of_those_logs(cli, home):
    log = small_log("logs/a/x.jsonl", steps=60)
    shutil.copy(log, "copied.jsonl")
    cli("import", log, "--name", "march")
    cli("report", "march")
    small_log(log, seed=2)
    for source in (["logs"], ["logs/a", "--group-by", "folder"], ["copied.jsonl"]):
        cli("report", *source)
    cli("report", "-", stdin=Path("copied.jsonl").read_bytes())
    unrelated = follow(small_log("other.jsonl", seed=3)).folder
    assert len(leftovers(home)) == 5 and list(home.glob("*/*/derived/*"))
    cli("remove", "march", "copied")
    assert leftovers(home) == [f"imports/{unrelated.name}"]


def test_remove_names_the_frozen_snapshots_that_share_logs_and_keeps_them(cli):
    for steps in (20, 40):
        cli("import", small_log("log.jsonl", steps=steps))
    cli("import", small_log("other.jsonl", seed=2))
    cli("remove", "log", "misspelt", code=1)
    assert "still frozen in log-2." in cli("remove", "log").err
    assert names("snapshots") == ["log-2", "other"]


@pytest.mark.parametrize("damage", ["manifest.json", "conversations/00000.parquet"])
def test_a_damaged_snapshot_stops_no_other_logs_and_can_be_removed(home, damage):
    freeze(small_log("log.jsonl"), "march")
    (home / "snapshots/march" / damage).write_text("{")
    assert ids(follow(small_log("log.jsonl", seed=2)))
    library.remove("march")
    assert leftovers(home) == []


def test_a_damaged_cached_import_is_made_again():
    log = small_log("log.jsonl")
    (follow(log).folder / "manifest.json").write_text("{")
    assert ids(follow(log)) and names("imports") == ["log"]


def test_old_surplus_and_orphaned_imports_are_evicted_but_nothing_frozen_or_paid(home, monkeypatch):
    shutil.copytree(ROOT / "tests/stored/v1", home)
    stored = {path: path.read_bytes() for path in home.rglob("*.*") if path.is_file()}
    monkeypatch.setattr(cache, "MOST_KEPT", 3)
    logs = [small_log(f"{seed}.jsonl", seed) for seed in range(4)]
    for number in (0, 1, 2, 0, 3):
        opened = follow(logs[number])
        time.sleep(0.02)  # a file's time is no finer than the kernel's tick
    assert names("imports") == ["0", "2", "3"]
    logs[2].unlink()
    assert names("imports") == ["0", "3"]
    later = time.time() + (cache.UNUSED_DAYS + 1) * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert names("imports") == [] and ids(opened)
    del opened
    assert leftovers(home) == ["live/execucoes.jsonl", "snapshots/kept"]
    assert stored == {path: path.read_bytes() for path in stored}


def test_what_the_first_release_left_is_swept_and_other_folders_are_not(cli, home):
    rubbish = ["imports/095e37ca632de56fd661", "imports/.importing-x1", "snapshots/.importing-x2-old"]
    kept = ["imports/my-own", "snapshots/being-restored", "snapshots/kept"]
    for folder in rubbish + kept:
        shutil.copytree(ROOT / "tests/stored/v1/snapshots/kept", home / folder)
    (home / "snapshots/being-restored/manifest.json").unlink()
    assert [entry["name"] for entry in cli("snapshots", "--json").json["snapshots"]] == ["kept"]
    assert leftovers(home) == kept


def test_removing_a_linked_snapshot_leaves_its_target(home):
    shutil.copytree(ROOT / "tests/stored/v1/snapshots/kept", "elsewhere")
    (home / "snapshots").mkdir(parents=True)
    (home / "snapshots/linked").symlink_to(Path("elsewhere").absolute())
    library.remove("linked")
    assert leftovers(home) == [] and Path("elsewhere/manifest.json").exists()


def test_standard_input_is_swept_after_a_kill_and_not_before(cli, home):
    text = small_log("log.jsonl", steps=600).read_text()
    with spawn("import", "-", stdin=subprocess.PIPE) as importing:
        importing.stdin.write(text)
        importing.stdin.flush()
        wait_until(lambda: any(path.stat().st_size for path in home.rglob("stdin")))
        cli("snapshots")
        assert list(home.rglob("stdin"))
        importing.kill()
    cli("snapshots")
    assert leftovers(home) == []


@pytest.mark.parametrize("saved", [[], ["--snapshot", "saved/dados.json"]])
def test_a_killed_database_export_is_swept(cli, home, tmp_path, monkeypatch, saved):
    psql = tmp_path / "psql"  # prints a first line, and goes on until its reader is gone
    psql.write_text("#!/bin/sh\necho eventos\nwhile echo '{}'; do sleep 0.05; done\n")
    psql.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    command = ["import", "--database-url", "postgresql://127.0.0.1/brabo", *saved]
    with spawn(*command) as exporting:
        wait_until(lambda: list(tmp_path.rglob(".writing-*")))
        exporting.kill()
    psql.unlink()  # a file that is still being started cannot be written to
    psql.write_text("#!/bin/sh\nexit 1\n")
    psql.chmod(0o700)
    assert "psql failed" in cli(*command, code=1).err
    assert leftovers(home) == [] and not list(tmp_path.glob("saved/*"))


def test_a_read_only_data_folder_is_read(cli, home, monkeypatch):
    steps = cli("import", small_log("log.jsonl"), "--json").json["snapshot"]["steps"]
    gc.collect()
    acquire = BaseFileLock.acquire

    def refused_in_home(lock, *arguments, **options):  # file modes do not stop root, who runs CI
        if Path(lock.lock_file).is_relative_to(home):
            raise OSError(errno.EROFS, "Read-only file system")
        return acquire(lock, *arguments, **options)

    monkeypatch.setattr(BaseFileLock, "acquire", refused_in_home)
    assert cli("sql", "SELECT count(*) AS n FROM steps", "--json").json == [{"n": steps}]


def test_a_failed_import_leaves_nothing(home):
    with pytest.raises(JevbenchError, match="no known format"):
        follow(write_json("log.json", {"theme": "dark"}))
    assert leftovers(home) == []
