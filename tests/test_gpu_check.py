"""`make gpu-check` without a card. VAP stands for the models, as all the steps take minutes."""

import os
import re
import time

import pytest
import torch

from benchmarks import gpu_check
from tests.support import wait_until
from turnnat_ray.models.vap import Vap


@pytest.fixture(autouse=True)
def no_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")


@pytest.mark.ray
def test_the_tiny_run_passes_and_fails_once_rays_scores_differ(capsys, monkeypatch):
    assert gpu_check.main(["score-vap", "train-vap"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("from the CPU's") == 7
    assert len(re.findall(r"[1-9][\d,]*× real time.* busy: \d+%", printed)) == 5

    # This changes the reference, which is computed here, and not what Ray's actor computes.
    forward = Vap.forward
    monkeypatch.setattr(Vap, "forward", lambda *arguments: forward(*arguments) * 1.01)
    assert gpu_check.main(["score-vap"]) == 1
    assert re.findall("FAILED: (.*), NLL", capsys.readouterr().out) == ["Ray's actor in fp32"]


@pytest.fixture
def card_that_reads(tmp_path, monkeypatch):
    def install(answer):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")

    return install


@pytest.mark.skipif(bool(torch.version.cuda), reason="needs PyTorch's CPU build")
def test_a_card_that_pytorch_cannot_use_fails(card_that_reads, capsys):
    card_that_reads("A card")
    assert gpu_check.main() == 1
    assert "cannot use the card" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("reading", "n_failures"), [("0 %", 1), ("[N/A]", 1), ("35 %", 0)])
def test_a_card_that_shows_no_work_fails(card_that_reads, tmp_path, reading, n_failures):
    card_that_reads(reading)
    check = gpu_check.GpuCheck(tmp_path, "0", gpu_check.TINY)
    check.meter.start()
    wait_until(lambda: check.meter.samples)
    check.meter.done.set()
    work = gpu_check.Work(time.time() - 1, time.time(), 60)
    check.report("Scoring", work, work)
    assert len(check.failures) == n_failures


def test_utilisation_leaves_out_the_start():
    meter = gpu_check.Meter(None)
    meter.samples = [(0, 0), (9, 0), (10, 80), (12, 100), (13, 0)]
    assert meter.percent(gpu_check.Work(10, 12, 60)) == pytest.approx(90)
