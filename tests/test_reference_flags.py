"""The published scripts' flags do here what they say, or are refused and listed."""

import os
import re

import pytest

from tests.support import ROOT, unwrapped
from turnnat_ray.cli.parser import LEFT_OUT_FLAGS, build_parser
from turnnat_ray.errors import InputError
from turnnat_ray.training.recipe import read_recipe

VISIBLE = "CUDA_VISIBLE_DEVICES"
EVALUATE = ["evaluate", "--manifest", "m.csv", "--output-dir", "o"]


def options_of(*words):
    values = vars(build_parser().parse_args(words))
    return values.pop("command").options.model_validate(values)


def test_cache_vad_takes_silero_s_threshold_by_its_published_name():
    options = options_of("cache", "vad", *EVALUATE[1:], "--threshold", "0.3")
    assert options.silero_threshold == 0.3


@pytest.mark.parametrize(("visible", "expected"), [(None, "1"), ("4,GPU-abc", "GPU-abc")])
def test_a_numbered_gpu_is_the_only_one_left_visible(monkeypatch, visible, expected):
    monkeypatch.setenv(VISIBLE, visible or "")
    if visible is None:
        monkeypatch.delenv(VISIBLE)
    assert options_of(*EVALUATE, "--device", "cuda:1").device == "cuda"
    assert os.environ[VISIBLE] == expected


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--device=cuda:1"], "leaves 1 GPU"),
        (["--device=cuda:0", "--address=auto"], "a cluster hands out its own GPUs"),
    ],
)
def test_a_gpu_that_cannot_be_singled_out_is_refused(monkeypatch, capsys, flags, complaint):
    monkeypatch.setenv(VISIBLE, "3")
    with pytest.raises(SystemExit, match="2"):
        options_of(*EVALUATE, *flags)
    assert complaint in capsys.readouterr().err


def test_a_recipe_is_told_how_to_choose_a_gpu():
    with pytest.raises(InputError, match=f"write cuda, and choose cards with {VISIBLE}"):
        read_recipe(str(ROOT / "configs/train_vap_full.yaml"), {"device": "cuda:0"})


def test_each_flag_that_the_manual_lists_as_left_out_is_refused(capsys):
    section = (ROOT / "docs/turnnat.md").read_text().partition("## Flags left out")[2]
    rows = re.findall(r"^\| `([a-z ]+)` \|(.*?)\|", section.partition("\n## ")[0], re.MULTILINE)
    listed = [(name, flag) for name, cell in rows for flag in re.findall(r"`(--[\w-]+)`", cell)]
    assert listed == [(name, f) for name, own in LEFT_OUT_FLAGS.items() for f in own.split()]
    parser = build_parser()
    for name, flag in listed:
        with pytest.raises(SystemExit, match="2"):
            parser.parse_args([*name.split(), f"{flag}=1"])
        complaint = f"{name} has no option {flag}; docs/turnnat.md says why"
        assert complaint in unwrapped(capsys.readouterr().err)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "advice"), [("--max-steps", "--set max_steps=VALUE"), ("--dryrun", "mean --dry-run?")]
)
def test_a_recipes_argument_that_is_given_as_a_flag_is_led_to_set(capsys, flag, advice):
    with pytest.raises(SystemExit, match="2"):
        options_of("train", "recipe.yaml", flag, "20")
    assert advice in unwrapped(capsys.readouterr().err)


def test_what_the_manual_gives_in_place_of_a_published_file_exists():
    section = (ROOT / "docs/turnnat.md").read_text().partition("## Files that moved")[2]
    cells = re.findall(r"^\|.*?\|(.*)\|$", section.partition("\n## ")[0], re.MULTILINE)
    paths = re.findall(r"`((?:configs|turnnat_ray)/[^`]*)`", " ".join(cells))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
