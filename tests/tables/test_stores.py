import dis

import pytest

from runvitals.tables.clock import Clock


def test_python_specialises_the_stores_to_a_clock():
    def move(clock):
        clock.now = 1.0

    clock = Clock()
    for _ in range(100):
        move(clock)
    assert "STORE_ATTR_SLOT" in {each.opname for each in dis.get_instructions(move, adaptive=True)}
    assert clock == Clock(now=1.0)
    with pytest.raises(AttributeError):
        clock.then = 1.0
