"""What only a server can get wrong. The other tests run on both stores, through the `path` fixture."""

import pickle
import shutil
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from multiprocessing.reduction import ForkingPickler
from urllib.parse import quote

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.campaign.transaction import ledger_at
from tests.campaign.cluster import PASSWORD
from tests.campaign.worlds import (
    STORED,
    column,
    contents,
    filled,
    observed,
    random_history,
    save_ring,
    server_only,
    sql,
)

psycopg = pytest.importorskip("psycopg")


@pytest.mark.parametrize("pool", [False, True])
def test_a_copy_there_and_back_has_the_same_rows_and_next_picks(postgres, cli, ring, tmp_path, pool):
    options = {"history": random_history(tmp_path)} if pool else {"prior_mean": np.arange(120) / 100}
    options |= {"holdout": 0.2, "cost": 1 + np.arange(120) % 3, "half_life": "1h", "seed": 2**40}
    first, url = sb.Campaign.create(tmp_path / "c.db", ring, **options), postgres.new_url()
    for day in range(3):
        first.tell(pick | {"note": "é'"} for pick in filled(first.ask(90, user="ann", key=day)))
    (
        first.ask(2, user="bo"),
        first.expire(timedelta(0)),
        first.withdraw(3),
        first.fail(first.ask(2, user="bo")[0]),
    )
    first.tell([{"trial": 5, "reward": 1 / 3}], correct=True)
    assert "274 trials with 269 rewards" in cli("campaign", "copy", tmp_path / "c.db", url).stdout
    assert "already exists" in cli("campaign", "copy", tmp_path / "c.db", url, status=2).stderr
    there = sb.Campaign(url)
    back = there.copy(tmp_path / "back.db")
    assert first.export() == there.export() == back.export()
    assert first.report() == there.report()
    for arguments in ({"count": 90, "user": "ann", "key": 1}, {"count": 7, "users": ["ann", "bo", "cy"]}):
        assert first.ask(**arguments) == there.ask(**arguments) == back.ask(**arguments)


@pytest.mark.parametrize("name", ["campaign-1.db", "campaign-2-pooled-full.db"])
def test_a_file_of_a_release_is_copied_without_being_changed(postgres, tmp_path, name):
    for file in (name, "campaign-1.basis"):
        shutil.copy(STORED / file, tmp_path)
    old = sb.Campaign(tmp_path / name)
    there = old.copy(postgres.new_url())
    assert contents(tmp_path / name) == contents(STORED / name)
    assert there.export() == old.export()
    assert there.ask(3, user="ann") == old.ask(3, user="ann")


def test_each_host_says_where_its_basis_is(start, cli, path, ring, tmp_path):
    here, there = tmp_path / "one", tmp_path / "two"
    for folder in (here, there):
        folder.mkdir()
    start(shutil.copy(ring, here / "monday.basis"))
    own = (here / "monday.basis").rename(there / "own.basis")
    assert "--basis" in cli("campaign", "ask", path, status=2).stderr
    cli("campaign", "ask", path, "--basis", own)
    host, later = sb.Campaign(path, basis=own), save_ring(here / "tuesday.basis", list(range(1000, 1400, 3)))
    with pytest.raises(sb.InputError, match="different basis"):
        sb.Campaign(path, basis=later)
    sb.Campaign(path).rebase(later)
    later.rename(there / "tuesday.basis")
    assert host.basis.n_nodes == sb.Campaign(path, basis=there).basis.n_nodes == 134


def test_campaigns_share_a_database_whatever_their_names(postgres, ring):
    names = ["spring", "Spring", "spring ", 'x"; DROP SCHEMA sparsebandit_spring; --', "é" * 90, "é" * 91]
    urls = [f"{postgres.database}?campaign={quote(name)}" for name in names]
    for count, (name, url) in enumerate(zip(names, urls, strict=True), 1):
        sb.Campaign.create(url, ring).ask(count, user=f"{name}$1 ?", key="'); --")
    assert [sb.Campaign(url).status()["asked"] for url in urls] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(sb.InputError, match="there is no campaign"):
        sb.Campaign(f"{postgres.database}?campaign=autumn")


@server_only
def test_of_two_who_start_one_campaign_one_is_refused(start):
    with ThreadPoolExecutor(4) as threads:
        errors = [str(job.exception()) for job in [threads.submit(start) for _ in range(4)]]
    assert sorted("already exists" in error for error in errors) == [False, True, True, True]


@server_only
def test_an_open_campaign_outlives_a_crash_of_the_server(start, postgres, cli, path):
    used, idle = start(), sb.Campaign(path)
    picks = used.ask(4, key="monday")
    used.tell(filled(picks[:2]))
    postgres.stop()
    try:
        with pytest.raises(sb.UnavailableError, match="server is up"):
            used.tell(filled(picks))
        message = cli("campaign", "status", path, status=2).stderr
        assert message.count("\n") == 1 and "refused" in message and PASSWORD not in message + repr(used)
    finally:
        postgres.start()
    assert idle.status()["recorded"] == 2
    assert used.ask(4, key="monday") == picks
    assert used.tell(filled(picks))["recorded"] == 2


@server_only
@pytest.mark.parametrize("arrives", [False, True])
def test_a_connection_lost_at_the_commit_counts_once_when_retried(
    start, ring, tmp_path, monkeypatch, arrives
):
    campaign, unbroken = start(repeat=False), sb.Campaign.create(tmp_path / "c.db", ring, repeat=False)
    execute = psycopg.Connection.execute

    def cut(connection, statement, *values, **options):
        if statement == "COMMIT":
            if arrives:
                execute(connection, statement)
            statement = "SELECT pg_terminate_backend(pg_backend_pid())"
        return execute(connection, statement, *values, **options)

    picks = unbroken.ask(5, key="k")
    unbroken.tell(filled(picks))
    campaign.top()
    for work, state in (
        (lambda: campaign.ask(5, key="k"), "asked"),
        (lambda: campaign.tell(filled(picks)), "recorded"),
    ):
        with monkeypatch.context() as patch, pytest.raises(sb.UnavailableError, match="did not confirm"):
            patch.setattr(psycopg.Connection, "execute", cut)
            work()
        assert campaign.status()[state] == 5 * arrives
        work()
    assert campaign.ask(5, key="k") == picks
    assert campaign.ask(5) == unbroken.ask(5)


@server_only
def test_a_writer_waits_its_turn_but_not_for_ever_and_a_reader_never(start, path, monkeypatch):
    campaign = start()
    with ledger_at(path).transaction("write") as db:
        assert db.execute("SHOW synchronous_commit").fetchone() == ("on",)  # the server's default is off
        monkeypatch.setattr("sparsebandit.campaign.store.postgres.LOCK_TIMEOUT_SECONDS", 0.01)
        with pytest.raises(sb.UnavailableError, match="keeps it locked"):
            campaign.ask()
        assert campaign.export() == []
    assert len(campaign.ask()) == 1


@server_only
@pytest.mark.parametrize(
    ("statement", "words"),
    [("UPDATE version SET number = 99", "newer sparsebandit"), ("DROP TABLE inputs", "damaged")],
)
def test_a_newer_or_damaged_ledger_is_named(start, cli, path, statement, words):
    start()
    sql(path, statement)
    assert words in cli("campaign", "ask", path, status=2).stderr


@server_only
def test_the_password_is_in_no_output_page_or_file(start, cli, path, ring, tmp_path):
    shown = cli("campaign", "init", path, "--basis", ring, "--holdout", 0.5).output
    campaign, in_query = sb.Campaign(path), f"{path.replace(f':{PASSWORD}', '')}&password={PASSWORD}"
    campaign.tell(filled(campaign.ask(30)))
    for url in (path, in_query):
        for arguments in (["status", "--json"], ["report", "--html", tmp_path / "r.html"], ["export"]):
            shown += cli("campaign", arguments[0], url, *arguments[1:]).output
        for arguments in (["init", url, "--basis", ring], ["status", url, url], [url], ["tell", url, url]):
            shown += cli("campaign", *arguments, status=2).output
        shown += repr(sb.Campaign(url)) + str(pickle.dumps(sb.Campaign(url)))
        for misplaced in (campaign.tell, campaign.rebase, partial(sb.Campaign, path), campaign.check_output):
            with pytest.raises(sb.InputError, match="where a file belongs") as caught:
                misplaced(url)
            shown += str(caught.value)
    campaign.copy(tmp_path / "copy.db")
    shown += "".join(str(file.read_bytes()) for file in tmp_path.iterdir()) + str(contents(path))
    assert "tester@127.0.0.1" in shown and PASSWORD not in shown
    assert ForkingPickler.loads(ForkingPickler.dumps(campaign)).status()["recorded"] == 30


@pytest.mark.parametrize(
    "form",
    [
        *(
            f"postgresql://tester:left{mark}right@SERVER?campaign=c"
            for mark in ("", "@", "/", "?", "%", "#", " ")
        ),
        *(f"postgresql://tester@SERVER?campaign=c&password=left{mark}right" for mark in ("", "@", "&", "=")),
        "postgresql://tester:leftright@SERVER",
        "postgresql://127.0.0.1:leftright/postgres?campaign=c",
        "postgresql:/tester:leftright@SERVER?campaign=c",
        "postgresq://tester:leftright@SERVER?campaign=c",
        "host=127.0.0.1 password=leftright",
    ],
)
def test_no_part_of_a_wrong_or_misspelt_password_is_shown(postgres, form):
    url = form.replace("SERVER", f"127.0.0.1:{postgres.port}/postgres")
    with pytest.raises(sb.InputError) as caught:
        sb.Campaign(url)
    shown = "".join(traceback.format_exception(caught.value))
    assert "left" not in shown and "right@" not in shown and '"right' not in shown


def test_the_standard_variables_say_where_the_server_is(postgres, ring, monkeypatch):
    given = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "tester", "PASSWORD": PASSWORD}
    for name, value in (given | {"DATABASE": "postgres"}).items():
        monkeypatch.setenv(f"PG{name}", str(value))
    sb.Campaign.create("postgresql://?campaign=by_variables", ring).tell(observed([1000]))
    url = f"{postgres.database.replace('postgresql', 'postgres')}?campaign=by_variables"
    assert column(sb.Campaign(url).export(), "node") == [1000]


def test_without_the_driver_it_says_what_to_install(postgres, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "sparsebandit.campaign.store.postgres", raising=False)
    with pytest.raises(sb.InputError, match="postgres extra"):
        sb.Campaign(postgres.new_url())
