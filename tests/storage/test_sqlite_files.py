"""The one way in which the store and the outbox are opened."""

import os
import sqlite3
from contextlib import closing

import pytest

from runvitals.errors import RunvitalsError
from runvitals.streams.sqlite_files import open_database
from runvitals.streams.storage.database import claim_folder, open_store


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]}


@pytest.mark.parametrize("exists", [False, True])
def test_the_folder_the_files_and_their_side_files_are_their_owners_alone(tmp_path, exists):
    data = tmp_path / "data"
    if exists:
        data.mkdir()
        for name in ("serve.lock", "store.sqlite3", "store.sqlite3-wal", "outbox.sqlite3"):
            (data / name).touch()
    with claim_folder(data), closing(open_store(data)):
        found = modes(data)
    assert found.pop("data") == 0o700
    assert {"store.sqlite3-wal", "store.sqlite3-shm"} < found.keys()
    assert set(found.values()) == {0o600}


def test_a_folder_with_other_files_in_it_stays_as_it_is(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "README.md").touch()
    open_store(project).close()
    assert modes(project) == {"project": 0o755, "README.md": 0o644, "store.sqlite3": 0o600}


def test_a_migration_that_fails_leaves_the_version_before_it(tmp_path):
    first, path = "CREATE TABLE a (x);", tmp_path / "file"
    with pytest.raises(RunvitalsError, match="no such table"):
        open_database(path, [first, "CREATE TABLE b (x); DROP TABLE c;"])
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("SELECT name FROM sqlite_master").fetchall() == [("a",)]
    open_database(path, [first, "CREATE TABLE b (x);"]).close()
    with pytest.raises(RunvitalsError, match=r"version 2.*upgrade"):
        open_database(path, [first])


@pytest.mark.slow
def test_a_second_server_is_kept_out_until_the_first_has_gone(tmp_path):
    with claim_folder(tmp_path), pytest.raises(RunvitalsError, match="another server is using"):
        claim_folder(tmp_path)
    with claim_folder(tmp_path):
        pass
