import logging
from types import SimpleNamespace

from turnnat_ray.engine import watch


def test_time_left_does_not_grow_while_a_shard_is_under_way(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=iter([0, 50, 100, 150, 200, 200]).__next__)
    monkeypatch.setattr(watch, "time", clock)
    # Apart from the package's logger, which an earlier test's command may have set up.
    (log := logging.Logger("progress")).addHandler(caplog.handler)
    monkeypatch.setattr(watch, "log", log)
    with watch.progress("score", 5000) as advance:
        for count in 0, 1000, 0, 1000:
            advance(count)
    assert caplog.messages[:4] == [
        "score: 0/5,000, 0.0/s, ? left",
        "score: 1,000/5,000, 10.0/s, 0:06:40 left",
        "score: 1,000/5,000, 10.0/s, 0:06:40 left",
        "score: 2,000/5,000, 10.0/s, 0:05:00 left",
    ]
