"""Job files and recipes as people type them."""

import pytest

from tests.support import ROOT
from turnnat_ray.commands.job_file import read_job
from turnnat_ray.errors import InputError
from turnnat_ray.io.yaml_files import read_yaml

JOB = (
    "stages:\n  - perturb:\n      natural_csv: café.csv\n      out_root: out\n      per_type: 10\n"
)
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def options_of(tmp_path, content):
    (tmp_path / "job.yaml").write_bytes(content)
    return read_job(str(tmp_path / "job.yaml"), {})[0][1]


@pytest.mark.parametrize(
    "content",
    [
        JOB.encode("utf-8-sig"),
        JOB.replace("\n", "\r\n").encode("utf-16"),
        JOB.replace("per_type", "Per-Type").replace("stages", "Stages").encode(),
        JOB.replace("10", "010").encode(),
    ],
    ids=["bom", "utf-16", "key case", "leading zero"],
)
def test_other_spellings_give_the_same_job(tmp_path, content):
    assert options_of(tmp_path, content) == options_of(tmp_path, JOB.encode())


@pytest.mark.parametrize("name", ["007", "no", "2024-05-01", "1:30"])
def test_names_that_look_like_other_things_stay_text(tmp_path, name):
    options = options_of(tmp_path, JOB.replace(": out", f": {name}").encode())
    assert options.out_root == name


def test_no_is_still_a_switch(tmp_path):
    assert options_of(tmp_path, f"{JOB}      transcripts: no\n".encode()).transcripts is False


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "line 3: .*a is given twice"),
        ("a:\n\tb: 1\n", "line 2: .*indent with spaces"),
        ("a: " + "[" * 5000, "nested deeper than 30"),
        (BOMB, "aliases expanded"),
        ("a: &a [*a]\n", "aliases expanded"),
        ("a: " + "x" * 1_100_000, "over the limit of 1 MB"),
        ("a: !!python/name:os.getcwd\n", "not valid YAML"),
        ("- a\n", "keys and values"),
    ],
    ids=["twice", "tab", "deep", "aliases", "cycle", "large", "python", "list"],
)
def test_bad_yaml_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"job\.yaml.*{message}"):
        read_yaml(str(tmp_path / "job.yaml"))


def test_a_decimal_comma_is_named(tmp_path):
    with pytest.raises(InputError, match=r"threshold: .*number.*'0,5'"):
        options_of(tmp_path, f"{JOB}      threshold: 0,5\n".encode())


def test_aliases_and_merges_work(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 1.0e-3}\n")
    assert read_yaml(str(tmp_path / "a.yaml"))["b"] == {"x": 1, "y": 0.001}


def test_recipes_survive_a_windows_editor(tmp_path):
    for recipe in (ROOT / "configs").glob("*.yaml"):
        (tmp_path / "r.yaml").write_text(recipe.read_text(), "utf-16", newline="\r\n")
        assert read_yaml(str(tmp_path / "r.yaml")) == read_yaml(str(recipe))
