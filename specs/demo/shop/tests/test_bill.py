from bill import split


def test_even_split():
    assert split(900, 3) == [300, 300, 300]


def test_one_person_pays_all():
    assert split(1000, 1) == [1000]
