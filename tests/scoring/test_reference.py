"""Ranking groups by their distance from a reference, and ties."""

import numpy as np
import pytest

import turnnat_ray as tn
from tests.support import read_csv, run, scripted_talk, write_csv, write_timing
from tools.judge_reference_ranks import EDITS, gaps_closed, judged_groups, ranks, read_talks
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.timing.segments import Segments

N_TALKS = 12


def talk(seed):
    stated = scripted_talk(seed, 90)
    return [stated.spans_ms[stated.channels == channel] for channel in (0, 1)]


def judged(talks, **options):
    return [tn.judge([own / 1000 for own in one], trust_timing=True, **options) for one in talks]


@pytest.fixture(scope="module")
def groups():
    others = [talk(100 + n) for n in range(N_TALKS)]
    return {
        "people": judged(map(talk, range(N_TALKS))),
        "more people": judged(talk(50 + n) for n in range(N_TALKS)),
        "mute": judged([own, own[:0]] for own, _ in others),
    } | {name: judged(map(edit, others)) for name, edit in EDITS.items()}


@pytest.mark.slow
def test_what_is_smoother_than_people_wins_only_without_a_reference(groups):
    three = {name: groups[name] for name in ("people", "unedited")}
    three["brisk"] = judged(
        [own + np.array([0, 250]) for own in talk(100 + n)] for n in range(N_TALKS)
    )
    assert ranks(tn.compare_groups(three))["brisk"] == (1, 1)
    assert ranks(tn.compare_groups(three, reference_group="people"))["brisk"] == (2, 2)


def test_talk_like_the_references_ties_for_first_place_and_a_mute_model_is_last(groups):
    compared = tn.compare_groups(groups, reference_group="people")
    found = ranks(compared)
    assert next(iter(found.items())) == ("people", (None, None))
    assert found["unedited"] == found["more people"] == (1, 2)
    assert min(found[name][0] for name in EDITS if name != "unedited") == 3
    assert found["mute"] == (6, 6)
    assert set(compared.tables["differences"]["minus"].to_pylist()) == {"people"}
    assert "| unedited | 1-2 tied |" in compared.to_markdown()


def test_distances_have_the_size_that_their_definition_gives(groups):
    same = {"people": groups["unedited"]} | {name: groups[name] for name in EDITS}
    figures = tn.compare_groups(same, reference_group="people", paired=True).figures
    assert figures["unedited.reference_distance"] == 0
    assert figures["gaps_closed.gap_distance"] == 1
    assert figures["overlaps_twice_as_long.overlap_distance"] == 1  # None is as long as these.
    assert figures["overlaps_twice_as_long.gap_distance"] == 0
    parts = [
        figures[f"gaps_closed.{k}_distance"] for k in ("ipu", "pause", "gap", "overlap", "fto")
    ]
    assert figures["gaps_closed.reference_distance"] == pytest.approx(
        np.sqrt(np.mean(np.square(parts)))
    )


def test_twice_as_many_of_the_same_length_is_half_way():
    def with_backchannels(*starts_s):
        return [tn.judge([(1, 30), (41, 50)], [(31, 40), *((at, at + 0.4) for at in starts_s)])]

    both = {"one": with_backchannels(5), "two": with_backchannels(5, 15)}
    assert tn.compare_groups(both, reference_group="one").figures["two.overlap_distance"] == 0.5


def test_a_small_group_is_not_behind_for_its_noise_alone(groups):
    sizes = {"people": groups["people"], "large": groups["people"], "small": groups["unedited"][:5]}
    compared = tn.compare_groups(sizes, reference_group="people")
    assert compared.figures["small.reference_distance"] > 0.05
    assert ranks(compared)["small"] == (1, 2)


@pytest.mark.parametrize("paired", [False, True])
def test_equal_groups_share_their_ranks(groups, paired):
    equal = dict.fromkeys("abcd", groups["people"])
    assert set(ranks(tn.compare_groups(equal, paired=paired)).values()) == {(1, 4)}


def test_four_recordings_decide_no_rank(groups):
    few = {name: groups[name][:4] for name in ("people", "gaps closed")}
    assert ranks(tn.compare_groups(few)) == {"gaps closed": (1, 2), "people": (1, 2)}


@pytest.fixture
def manifest(tmp_path):
    rows = []
    for system, edit in {"2": gaps_closed, "1": lambda one: one, "lossy": lambda one: one}.items():
        for n in range(6):
            spans = [(c, *span, "") for c, own in enumerate(edit(talk(n))) for span in own / 1000]
            path = tmp_path / f"{system}-{n}.json"
            if system != "lossy" or n % 2:
                write_timing(path, Segments.of(spans))
            rows.append({"timing_path": path, "system": system})
    return write_csv(tmp_path / "m.csv", rows)


@pytest.mark.slow
def test_the_command_gives_what_the_functions_give_and_counts_failures(manifest, tmp_path, capsys):
    flags = "--group-by", "system", "--reference-group", 1, "--trust-timing", "--max-failed", 3
    limit = "--fail-if", "2.reference_distance>0.3"
    assert run("score", "--manifest", manifest, "--output-dir", tmp_path / "o", *flags, *limit) == 4
    assert "Best first by distance from 1" in capsys.readouterr().out
    rows = [row for row in read_csv(tmp_path / "o" / "groups.csv") if not row["speaker"]]
    stored = {f"{row['name']}.{row['figure']}": row for row in rows}
    assert float(stored["lossy.reference_distance"]["value"]) > 0.5

    in_memory = {
        "1": judged(map(talk, range(6))),
        "2": judged(gaps_closed(talk(n)) for n in range(6)),
    }
    for row in tn.compare_groups(in_memory, reference_group="1").tables["groups"].to_pylist():
        if (
            row["figure"] in ("reference_distance", "overlaps_per_min", "fto_p50_s")
            and not row["speaker"]
        ):
            own = stored[f"{row['name']}.{row['figure']}"]
            assert (float(own["value"]), float(own["ci95_low"])) == (row["value"], row["ci95_low"])

    stats = read_csv(tmp_path / "o" / "dialogue_stats.csv")
    assert {row["gaps_per_min"] for row in stats if row["system"] == "2"} == {"0"}
    bins = [row for row in read_csv(tmp_path / "o" / "fto_histogram.csv") if row["group"] == "2"]
    assert [(row["from_s"], row["share"]) for row in bins if row["count"] != "0"] == [("0", "1")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--reference-group", "1"], "needs --group-by"),
        (["--group-by", "system", "--reference-group", "ground"], "there are: 1, 2, lossy"),
        (["--group-by", "system", "--reference-group", "2", "--limit", 2], "the only group"),
    ],
)
def test_a_wrong_reference_stops_the_run_before_it_starts(
    manifest, tmp_path, capsys, flags, message
):
    assert run("score", "--manifest", manifest, "--output-dir", tmp_path / "o", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "o").exists()


@pytest.mark.slow
def test_on_switchboard_every_edited_copy_ranks_behind_an_unedited_sample(shared):
    corpus = str(shared / "data" / "timing" / "switchboard.parquet")
    talks = read_talks(corpus, InputSettings(partition="test", sample=120))
    found = ranks(tn.compare_groups(judged_groups(talks), reference_group="ground"))
    assert found["unedited"] == (1, 1)
    assert min(found[name][0] for name in EDITS if name != "unedited") == 2


def doubted(n_talks):
    """Segments that touch are too coarse to be trusted."""
    return [tn.judge([[(0, 5), (10, 15), (20, 25)], [(5, 10), (15, 20)]])] * n_talks


def test_a_doubted_line_is_not_charged_and_many_cost_a_group_its_rank(groups):
    people = groups["people"]
    each = {"all": people, "most": people + doubted(2), "few": people + doubted(8)}
    compared = tn.compare_groups(each)
    figures = compared.figures
    assert figures["most.ranking_score"] == pytest.approx(figures["all.ranking_score"])
    assert figures["most.unscored_share"] == pytest.approx(2 / 14)
    assert ranks(compared) == {"all": (1, 2), "most": (1, 2), "few": (None, None)}
    assert "Ranking score" not in compared.to_markdown()


def test_a_ranked_table_shows_the_figure_that_sorts_it(groups):
    compared = tn.compare_groups(
        {"a": groups["people"] + groups["mute"][:3], "b": groups["unedited"]}
    )
    header, _, *rows = (
        line.split("|") for line in compared.to_markdown().splitlines() if "|" in line
    )
    shown = [float(row[header.index(" Ranking score ")].split()[0]) for row in rows]
    assert shown == pytest.approx([compared.figures[f"{n}.ranking_score"] for n in "ba"], abs=0.005)


def test_a_reference_group_without_a_score_is_an_error(groups):
    with pytest.raises(tn.InputError, match="no recording of 'people' could be scored"):
        tn.compare_groups({"people": doubted(5), "a": groups["unedited"]}, reference_group="people")
