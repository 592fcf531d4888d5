import pytest

from thinkact.evals.scorers import contains, exact, f1, number


@pytest.mark.parametrize(
    ("scorer", "answer", "expected", "score"),
    [
        (number, "There are 1,069 tracks.", 1069, 1),
        (number, "There are 11069.", 1069, 0),
        (number, "About 11.4", 11, 0),
        (number, "It is 11.00", 11, 1),
        (number, "It is 3.14159.", 3.14, 1),
        (number, "It is 3.15.", "3.14", 0),
        (number, "It is -5.", 5, 0),
        (number, "From 3-5.", 5, 1),
        (number, "有11个", 11, 1),
        (number, "0.0000001", 1e-7, 1),
        (contains, "It is in the U.K., in LONDON.", "London", 1),
        (contains, "Londonderry", "London", 0),
        (contains, "首都是北京。", "北京", 1),
        (contains, "Anything", "?", 0),
        (contains, "380.0", "380", 1),
        (contains, "380.5", "380", 0),
        (contains, "2134", "02134", 0),
        (contains, "有12个", "１２", 1),
        (exact, "The Beatles.", "Beatles", 1),
        (exact, "A", "B", 0),
        (exact, "A", "the", 0),
        (exact, "1.5", "15", 0),
        (f1, "red green", "green blue", 0.5),
    ],
)
def test_scores(scorer, answer, expected, score):
    assert scorer(answer, expected) == score
