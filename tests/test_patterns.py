import pickle
import re

import pytest

from turnnat_ray.patterns import regex


def test_a_pattern_is_compiled_only_when_it_is_used():
    broken = regex("(")
    with pytest.raises(re.error):
        broken.search("")


def test_a_pattern_keeps_its_flags_on_the_way_to_a_worker():
    sent = pickle.loads(pickle.dumps(regex("a+", re.IGNORECASE)))
    assert sent.findall("aA b A") == ["aA", "A"]
