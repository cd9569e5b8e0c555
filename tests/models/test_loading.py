"""Finding, downloading and checking weights."""

import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import safetensors.torch
import torch
import yaml

from tests.support import DEMO_CALL, ROOT
from turnnat_ray.cli.main import main
from turnnat_ray.commands.options.making import FetchOptions
from turnnat_ray.commands.weights import fetch_weights
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.models import audio_info, info
from turnnat_ray.models.checkpoint import trained_layout
from turnnat_ray.models.loading import describe_model, load_model
from turnnat_ray.models.settings import ModelSettings


def describe(**settings):
    return describe_model(ModelSettings(**settings))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNNAT_WEIGHTS_DIR", str(tmp_path / "weights"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(small, monkeypatch):
    """Serves VAP's file on loopback, in the way that its `fault` says."""
    content = Path(small.vap).read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.n_requests += 1
            self.send_response(404 if served.fault == "gone" else 200)
            self.send_header("Content-Type", "text/html" if served.fault == "page" else "a/b")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: 1000 if served.fault else None])

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.fault, served.n_requests = None, 0
        url = f"http://127.0.0.1:{served.server_port}/VAP_state_dict.pt"
        monkeypatch.setattr(audio_info, "VAP_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def trained_vap(small):
    state = trained_layout(torch.load(small.vap), "vap")
    return {"model_state": state, "args": {"output_dir": Path("out")}, "global_step": 12}


def test_fetch_downloads_a_jobs_weights_once_for_use_offline(server, small):
    with pytest.raises(InputError, match="turnnat fetch"):
        describe(score_backend="official-vap", local_files_only=True)
    stages = [
        {"score": {"audio": "a.wav", "score_backend": "official-vap", "local_files_only": True}},
        {"train": {"recipe": str(ROOT / "configs" / "train_vap_full.yaml"), "output_dir": "t"}},
        {"score": {"audio": "a.wav", "checkpoint": "t/checkpoints/best.pt"}},
    ]
    Path("job.yaml").write_text(yaml.safe_dump({"stages": stages}))
    (path,) = fetch_weights(FetchOptions(job="job.yaml")).summary["files"]
    info = describe(score_backend="official-vap", local_files_only=True)
    assert info.sha256 == storage.sha256(small.vap) == storage.sha256(path)
    assert server.n_requests == 1


@pytest.mark.parametrize(
    ("fault", "message"), [("gone", "404"), ("page", "web page"), ("cut", "broke off after 1,000")]
)
def test_a_failed_download_is_explained_and_not_kept(server, small, fault, message):
    server.fault = fault
    with pytest.raises(InputError, match=f"{message}.*save it as"):
        describe(score_backend="official-vap")
    server.fault = None
    assert describe(score_backend="official-vap").sha256 == storage.sha256(small.vap)


def test_a_clone_of_vap_spares_the_download(server, small):
    os.makedirs(os.path.dirname(info.VAP_CLONE_PATH))
    shutil.copy(small.vap, info.VAP_CLONE_PATH)
    assert describe(score_backend="official-vap").checkpoint.endswith(info.VAP_CLONE_PATH)
    assert server.n_requests == 0


def test_weights_at_a_uri_are_copied_again_when_they_change(small, trained_vap):
    storage.write_bytes("memory://models/vap.pt", Path(small.vap).read_bytes())
    assert describe(checkpoint="memory://models/vap.pt").backend == "official-vap"
    with storage.write_atomically("memory://models/vap.pt") as stream:
        torch.save(trained_vap, stream)
    assert load_model(describe(checkpoint="memory://models/vap.pt")).info.global_step == 12


def test_an_uncached_repository_is_named_when_offline():
    with pytest.raises(InputError, match=r"not cached.*huggingface\.co/nobody/nothing"):
        describe(model_id="nobody/nothing", local_files_only=True)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_checkpoint_that_would_run_code_is_refused(trained_vap):
    torch.save(trained_vap | {"history": MakesAFolder()}, "bad.pt")
    with pytest.raises(InputError, match=r"refused: loading it would call \w+\.mkdir"):
        describe(checkpoint="bad.pt")
    assert not os.path.exists("made")


@pytest.mark.large_model
def test_the_file_decides_the_backend(small, trained_vap):
    torch.save(trained_vap, "trained.pt", _use_new_zipfile_serialization=False)
    files = {
        "official-vap": small.vap,
        "official-dualturn": small.dualturn,
        "fvad-checkpoint": "trained.pt",
        "timing": storage.ASSETS / "timing.safetensors",
    }
    for backend, file in files.items():
        assert describe(checkpoint=file, mimi_model=small.mimi).backend == backend
    assert describe(checkpoint=small.vap, score_backend="fvad-checkpoint").global_step == 0
    with pytest.raises(InputError, match="is for fvad-checkpoint, not official-vap"):
        describe(checkpoint="trained.pt", score_backend="official-vap")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("va_classifier.bias"), "lacks 1 .*va_classifier.bias"),
        (lambda state: state.update(extra=torch.ones(1)), "surplus of 1 .*extra"),
        (lambda state: state.update({"vap_head.bias": torch.ones(3)}), "wrong shape.*vap_head"),
        (lambda state: state.clear(), "neither a VAP nor a DualTurn"),
        (lambda state: state.update(step=1), "neither a state dict nor"),
    ],
)
def test_vap_loads_strictly(small, change, message):
    change(state := torch.load(small.vap))
    torch.save(state, "vap.pt")
    with pytest.raises(InputError, match=message):
        load_model(describe(checkpoint="vap.pt"))


def test_a_file_that_is_cut_short_or_replaced_is_noticed(small, trained_vap):
    info = describe(checkpoint=shutil.copy(small.vap, "vap.pt"))
    torch.save(trained_vap, "vap.pt")
    with pytest.raises(RunError, match="has changed since the run began"):
        load_model(info)
    os.truncate("vap.pt", 5000)
    with pytest.raises(InputError, match="cut short"):
        describe(checkpoint="vap.pt")


@pytest.mark.large_model
def test_dualturns_repository_may_hold_extras_but_no_gaps_or_lora(small):
    def load(name, dropped="?", added="unrelated.weight"):
        path = shutil.copytree(small.dualturn, name) + "/model.safetensors"
        state = safetensors.torch.load(Path(path).read_bytes()) | {added: torch.ones(1)}
        kept = {key: tensor.bfloat16() for key, tensor in state.items() if dropped not in key}
        safetensors.torch.save_file(kept, path)
        return load_model(describe(model_id=name, mimi_model=small.mimi))

    assert load("whole").fvad_head.weight.dtype == torch.float32
    assert not load("unmixed", dropped="task_layer_weights.bc").task_layer_weights
    with pytest.raises(InputError, match=r"lacks 12 .*qwen\.layers\.1\."):
        load("gap", dropped="layers.1.")
    with pytest.raises(InputError, match="LoRA weights that are not merged"):
        load("lora", added="backbone.model.model.layers.0.mlp.up_proj.lora_A.default.weight")


@pytest.mark.slow
def test_the_published_checkpoint_is_asked_for_and_its_hash_checked(
    trained_vap, capsys, monkeypatch
):
    command = ["score", str(DEMO_CALL), "--score-backend=fvad-checkpoint", "--output-dir=out"]
    assert main(command) == 2
    assert info.TURNNAT_URL in capsys.readouterr().err

    os.mkdir("checkpoints")
    torch.save(trained_vap, info.TURNNAT_PATH)
    assert main(command) == 0
    assert "is not TurnNat's published checkpoint" in capsys.readouterr().err
    recorded = json.loads(Path("out/step_00000012/run.json").read_text())["models"]["fvad"]
    assert recorded["sha256"] == storage.sha256(info.TURNNAT_PATH)
    assert "not the published file" in recorded["name"]

    monkeypatch.setattr(audio_info, "TURNNAT_SHA256", recorded["sha256"])
    assert describe(score_backend="fvad-checkpoint").name == "VAP (turnnat-dualturn-fvad256)"


def test_experiments_are_listed_without_other_flags(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", "--list-experiments"])
    assert "turnnat-dualturn-fvad256" in capsys.readouterr().out


def test_fetch_gets_the_weights_of_a_jobs_detectors(server, small):
    stage = {"manifest": "calls.csv", "output_dir": "out", "detector": "timing,official-vap"}
    Path("job.yaml").write_text(yaml.safe_dump({"stages": [{"eot evaluate": stage}]}))
    (path,) = fetch_weights(FetchOptions(job="job.yaml")).summary["files"]
    assert storage.sha256(path) == storage.sha256(small.vap)
