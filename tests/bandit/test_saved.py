import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.bandit.policy import core_of

STORED = Path(__file__).parent.parent / "stored"


@pytest.mark.parametrize("repeat", [False, True])
@pytest.mark.parametrize("steps", [0, 1, 32, 77])
@pytest.mark.parametrize("setting", ["default", "paper", "informed"])
def test_a_loaded_policy_goes_on_as_an_unbroken_one(
    plane, hills, kind, play, tmp_path, setting, steps, repeat
):
    options = {
        "default": {},
        "paper": {"model": sb.PaperModel(0.5), "exploration": 0.2},
        "informed": {"prior_mean": np.sin(np.arange(2000)), "features": np.arange(2000) % 7},
    }[setting]
    policy = kind(plane, seed=9, repeat=repeat, **options)
    pending = policy.select_many(4)
    play(policy, hills, steps)
    pending.append(policy.select())
    policy.cancel(policy.select())
    policy.save(tmp_path / "state")
    loaded = kind.load(tmp_path / "state", plane)
    assert loaded.select_many(5) == policy.select_many(5)
    for each in (policy, loaded):
        each.update_many(pending, hills[pending])
    assert play(loaded, hills, 60) == play(policy, hills, 60)
    np.testing.assert_array_equal(loaded.predict(plane.ids), policy.predict(plane.ids))


@pytest.mark.parametrize("setting", ["costs", "prior"])
def test_a_loaded_policy_keeps_its_goal_and_what_it_has_used(plane, hills, kind, play, tmp_path, setting):
    options = {
        "costs": {"cost": 1 + np.arange(2000) % 9, "budget": 300.5},
        "prior": {"prior_mean": hills + 5 + np.sin(np.arange(2000)), "budget": 60},
    }[setting]
    policy, losses = kind(plane, minimize=True, repeat=False, **options), hills + 5
    play(policy, losses, 20)
    policy.cancel(policy.select_many(3)[1])
    policy.save(tmp_path / "state")
    loaded = kind.load(tmp_path / "state", plane)
    assert core_of(loaded).used == core_of(policy).used
    assert play(loaded, losses, 50) == play(policy, losses, 50)
    np.testing.assert_array_equal(loaded.predict(plane.ids), policy.predict(plane.ids))


def test_the_wrong_basis_class_or_file_is_refused(plane, tmp_path):
    path = tmp_path / "state"
    sb.SpectralTS(plane).save(path)
    with pytest.raises(sb.InputError, match="holds a SpectralTS"):
        sb.SpectralUCB.load(path, plane)
    with pytest.raises(sb.InputError, match="another basis"):
        sb.SpectralTS.load(path, sb.embed(plane.graph, 5))
    with pytest.raises(sb.InputError, match="cannot read"):
        sb.SpectralTS.load(tmp_path / "absent", plane)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-30], whole[:200] + b"\x55" * 8 + whole[208:]):
        path.write_bytes(damaged)
        with pytest.raises(sb.InputError, match="damaged"):
            sb.SpectralTS.load(path, plane)


def test_newer_files_and_pickles_are_refused(plane, tmp_path):
    header = json.dumps({"format": "sparsebandit policy", "version": 99}).encode()
    np.savez(tmp_path / "newer.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(sb.InputError, match="newer"):
        sb.SpectralTS.load(tmp_path / "newer.npz", plane)
    np.savez(tmp_path / "pickle.npz", header=np.array([{}]))
    with pytest.raises(sb.InputError, match="allow_pickle"):
        sb.SpectralTS.load(tmp_path / "pickle.npz", plane)


def held(policy):
    """The rewards in the user's sign, and the pending nodes in order."""
    core, ids = core_of(policy), core_of(policy).side.basis.ids
    state, pending = core.belief.snapshot(), {p: row for row, picks in core.pending.items() for p in picks}
    told = zip(ids[state["rows"]].tolist(), (core.sign * state["rewards"]).tolist(), strict=True)
    return list(map(list, told)), [ids.item(pending[pick]) for pick in sorted(pending)]


@pytest.mark.parametrize("name", json.loads((STORED / "release-2" / "policies.json").read_text()))
def test_the_second_release_s_policies_keep_every_reward_exactly(name):
    expected = json.loads((STORED / "release-2" / "policies.json").read_text())[name]
    path = STORED / "release-2" / f"policy-{name}.npz"
    policy = getattr(sb, expected["class"]).load(path, sb.Basis.load(STORED / "policy-v1.basis"))
    assert held(policy) == (expected["rewards"], expected["pending"])


@pytest.mark.parametrize(
    "path", sorted([*STORED.rglob("policy-*.npz"), *STORED.rglob("Spectral*.npz")]), ids=lambda p: p.stem
)
def test_every_stored_policy_opens_whole_and_plays_on(path, tmp_path):
    def contents(file):
        arrays = dict(np.load(file))
        header = json.loads(arrays.pop("header").tobytes())
        header["model"].pop("revision", None)
        return header | {"version": None}, arrays

    header, arrays = contents(path)
    kind = {"spectral-ts": sb.SpectralTS, "spectral-ucb": sb.SpectralUCB}[header["policy"]]
    basis = sb.Basis.load(
        path.with_name("graph.basis") if "Spectral" in path.name else STORED / "policy-v1.basis"
    )
    policy = kind.load(path, basis)
    policy.save(tmp_path / "again")
    new_header, new = contents(tmp_path / "again")
    assert new_header == header
    if "anchor" in arrays and "prior_mean" in arrays:  # the first model stored rewards less the prior mean
        arrays["rewards"] += core_of(policy).sign * arrays["prior_mean"][arrays["rows"]]
    derived = {"anchor", "settings", "progress", "weights", *(["factor"] if "rows" in arrays else [])}
    for name in arrays.keys() - derived:
        if arrays[name].size:
            np.testing.assert_allclose(new[name], arrays[name], atol=1e-14, err_msg=name)
    pending = basis.ids[arrays["pending"][:, 1]].tolist()
    policy.update_many(pending, [1.0] * len(pending))
    assert not core_of(policy).pending
    batch = policy.select_many(5)
    assert header["repeat"] or not np.isin(basis.graph.rows_of(batch), arrays["spent"]).any()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_paper_model_predicts_as_it_did(version):
    basis = sb.Basis.load(STORED / "policy-v1.basis")
    policy = sb.SpectralUCB.load(STORED / f"policy-v{version}-paper.npz", basis)
    expected = json.loads((STORED / f"policy-v{version}.json").read_text())["paper"]
    np.testing.assert_allclose(policy.predict(basis.ids[:5]), expected["predictions"], rtol=1e-6)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
def test_features_are_stored_in_the_form_in_which_they_came(plane, hills, play, tmp_path, form):
    policy = sb.SpectralTS(plane, features=form(np.eye(40)[np.arange(2000) % 40]))
    play(policy, hills, 20)
    policy.save(tmp_path / "state")
    loaded = sb.SpectralTS.load(tmp_path / "state", plane)
    before, after = (core_of(each).side.features.matrix for each in (policy, loaded))
    assert (type(after), after.dtype) == (type(before), before.dtype)
    assert play(loaded, hills, 20) == play(policy, hills, 20)
