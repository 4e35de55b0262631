from depth import feet


def test_a_fathom_is_six_feet() -> None:
    assert feet(2) == 12
