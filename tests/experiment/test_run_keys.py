"""Which finished runs `compare` takes up again."""

import sparsebandit as sb
from tests.bandit.playing import small_basis, smooth


def compare(folder, policy, model, **options):
    basis = small_basis(20)
    world = sb.Environment(basis, smooth(basis))
    return sb.compare(
        basis, world, [policy], steps=20, seeds=1, model=model, folder=folder, workers=1, **options
    )


def test_a_run_is_resumed_under_any_spelling_of_its_model_and_no_other(tmp_path):
    models = [None, sb.PaperModel(), "adaptive", sb.AdaptiveModel(), sb.PaperModel(0.5)]
    assert [compare(tmp_path, "spectral-ucb", model).resumed for model in models] == [0, 0, 1, 1, 0]


def test_other_settings_make_another_run(tmp_path):
    settings = [{}, {"minimize": True}, {"half_life": 5}, {"exploration": 2.0}, {"half_life": 5}]
    assert [compare(tmp_path, "spectral-ts", None, **options).resumed for options in settings] == [
        0,
        0,
        0,
        0,
        1,
    ]


def test_runs_of_a_model_of_ones_own_are_not_kept(tmp_path):
    class Mine(sb.PaperModel):
        """Its code may change while its repr does not."""

    assert [compare(tmp_path, "spectral-ucb", Mine()).resumed for _ in range(2)] == [0, 0]
