"""Logs as shops and sites export them."""

import pytest

import sparsebandit as sb
from sparsebandit.build.ratings import read_log

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def log(tmp_path):
    def save(text):
        (tmp_path / "log.csv").write_text(text.replace("/", "\n") + "\n", "utf-8")
        return tmp_path / "log.csv"

    return save


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("user,item,clicked,position/ann,5,1,3/ann,6,0,1", {}, [1, 0]),
        ("user,item,clicked/ann,5,0/ann,6,0", {}, [0, 0]),
        ("user,item,clicks/ann,5,3/ann,6,0", {}, [3, 0]),
        ("customer_id,sku,stars,ts/ann,5,4,2025-03-12 02:37:33/ann,6,2,2025-03-13 02:37:33", {}, [4, 2]),
        ("ts,who,sku,stars/1700000000,ann,5,4/1700000001,ann,6,2", {}, [4, 2]),
        ("ann,5,4,1700000000/ann,6,2,1700000001", {}, [4, 2]),
        ("user,item,rating,date/ann,5,4,2025-02-01/ann,5,1,2025-01-01/ann,6.0,2,2025-01-01", {}, [4, 2]),
        ("user,item,plays/ann,5,40/ann,6,2", {"rating_column": "plays"}, [40, 2]),
        ("a,b,c/7,5,ann/2,6,ann", {"roles": {"c": "user", "b": "item", "a": "reward"}}, [7, 2]),
        ("user,item,clicked/ann,5,1/ann,6,1", {}, None),
        ("user,item,plays/ann,5,40/ann,6,2", {}, None),
        ("user,item,retry_count,age/ann,5,0,30/ann,6,2,30", {}, None),
        ("user,item,purchased/ann,5,Y/ann,6,N", {}, [1, 0]),
        ("user,item,watch_time/ann,5,40/ann,6,2", {}, None),
        ("user,item,z/ann,5,40/ann,6,2", {"roles": {"z": "note"}}, None),
        ("InvoiceNo,StockCode,Quantity,UnitPrice,CustomerID/90,5,6,2.5,ann/91,6,1,3.5,ann", {}, None),
        (
            "event_time,event_type,product_id,brand,user_id/2025-01-01,view,5,x,ann/2025-01-02,cart,6,y,ann",
            {},
            None,
        ),
    ],
)
def test_only_ratings_are_ratings(log, text, options, values):
    ratings = sb.read_ratings(log(text), **options)
    assert (ratings.users.tolist(), ratings.items.tolist()) == (["ann"], [5, 6])
    assert (ratings.matrix.data.tolist(), len(ratings.columns)) == (values or [1, 1], 3 if values else 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,z/ann,5,4/ann,6,2", r"`rating_column='z'`.*`roles={'z': 'note'}`"),
        ("ann,5,400/ann,6,2", "`rating_column=3`"),
        (
            "user,item,clicked,liked/ann,5,1,0/ann,6,0,1",
            "`rating_column='clicked'` or `rating_column='liked'`",
        ),
        ("user,stars,page,slot/ann,4,5,1/ann,2,6,2", "holds the item.*`item_column=`"),
        ("user,item,event/ann,5,click/ann,6,impression", "line 3: 'impression'.*no click"),
        ("user,item,swipe/ann,5,right/ann,6,left", "'right'.*no click"),
        ("dish,cook/5,ann/6,ann", "`user_column='dish'` or `user_column='cook'`"),
        ("/".join(f"{row // 12},{row % 12},{row % 12}.99" for row in range(36)), "`rating_column=3`"),
        ("user,item/Ann,5/ann,6", "'Ann' in column 'user' may be the same as 'ann'"),
        ("user,item/Zoë 1,5/Zoë\xa01,6", "may be the same"),
        ("user,item/ann,05/bob,5", "'05' in column 'item' may be the same as '5'"),
        ("user,item/1,5/NULL,6", "line 3: 'NULL'.*missing"),
    ],
)
def test_a_log_with_two_readings_is_refused(log, text, message):
    with pytest.raises(sb.InputError, match=message):
        sb.read_ratings(log(text))


def test_users_are_not_simulated_from_clicks(log):
    with pytest.raises(sb.InputError, match=r"no ratings.*`rating_column=`"):
        sb.simulate_users(sb.read_ratings(log("user,item/ann,5/bob,5/ann,6/bob,6")), users=1, min_ratings=1)


def test_a_row_that_counts_nothing_is_no_click(log):
    with pytest.warns(UserWarning, match="'plays' counts none"):
        assert sb.read_ratings(log("user,item,plays/ann,5,40/ann,7,0")).items.tolist() == [5]


@pytest.mark.parametrize(
    "times", [("2024-01-01", "2024-01-02T00:00:00Z"), (20240101, 20240102), (1704067200000, 1704153600000)]
)
def test_times_are_in_seconds(log, times):
    assert read_log(log("user,item,time/a,1,{}/a,2,{}".format(*times))).times.tolist() == [
        1704067200,
        1704153600,
    ]
