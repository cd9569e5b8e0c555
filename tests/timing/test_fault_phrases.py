"""What a few words say: whether they murmur, protest, or stop in mid-sentence."""

import pytest

from turnnat_ray.timing.floor import english
from turnnat_ray.timing.floor.english import speaks_english
from turnnat_ray.timing.words import words

UNFINISHED = [
    "and my number is",
    "the name on the card is",
    "my date of birth is um",
    "what I need is",
    "I am calling because",
    "could you send it to my",
    "I would like to move it to",
    "we need a table for",
    "I'm looking for a",
    "I need eggs, milk and",
    "hi I'd like",
    "the thing is that it's",
    "we open at nine on",
    "hello how are you my name is",
    "my email is john at",
]
FINISHED = [
    "that's what it is",
    "yes it is",
    "I'd like to know what your opening hours are",
    "tell me where my order is",
    "that is the one I was looking for",
    "the account I want to pay from",
    "I need someone to talk to",
    "it has been paid for",
    "yes I would like to",
    "only if I have to",
    "that's all I need",
    "I can't make Monday so",
    "is it cheaper by post or",
    "I would come but",
    "I think so",
    "shirts, shoes and so on",
    "from week two on",
    "I will go with plan A",
    "It will be",
    "it's spelt a n n a",
    "a table for my wife and I",
    "oh my",
    "thank you to",
    "I don't know what my account number is",
    "what do you think my balance is",
    "well sort of",
    "Monday please um",
    "five five one",
]


@pytest.mark.parametrize("mark", ["", ".", "...", ","])
@pytest.mark.parametrize("text", UNFINISHED + FINISHED)
def test_the_words_say_whether_a_sentence_is_open_whatever_its_punctuation(text, mark):
    assert english.is_unfinished(text + mark) == (text in UNFINISHED)


@pytest.mark.parametrize(
    ("text", "is_open"),
    [
        ("And your name is?", False),
        ("Would you like the?", True),
        ("That is what I said. My number is.", True),
        ("My number is. Um.", True),
        ("I need an appoint-", True),
        ("It is late, so -", False),
        ("my neighbour is", True),
        ("My neighbour is.", False),
        ("I want A.", False),
        ("My last name is An.", False),
        ("I want a.", True),
        ("I WANT A", True),
        ("", False),
    ],
)
def test_where_punctuation_does_count(text, is_open):
    assert english.is_unfinished(text) == is_open


@pytest.mark.parametrize(
    "text", ["Okaaay.", "O.K.", "Mmm-hmm.", "um-hum", "Yeahhh, that's right.", "Oh no!", "'kay"]
)
def test_a_murmur_in_any_spelling(text):
    assert english.is_assent(text)
    assert not english.is_protest(text)


@pytest.mark.parametrize("text", ["Stop!", "wait", "Okay, wait.", "No no no", "Sorry, one second."])
def test_a_protest(text):
    assert english.is_protest(text)
    assert not english.is_assent(text)


@pytest.mark.parametrize("text", ["Can't wait!", "Don't stop.", "bus stop", "Waiter.", "[stop]"])
def test_a_listed_word_in_another_sense_is_no_protest(text):
    assert not english.is_protest(text)


def test_a_recognisers_endless_loop_is_read_at_once():
    text = "mm hmm all right okay " * 200 + "then"
    assert not english.is_assent(text)
    assert not english.is_protest(text)
    assert not english.is_bare_halt("wait no " * 200 + "then")


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("Cambridge to Ely on Tuesday at 9 please", True),
        ("Okay.", True),
        ("Refunds take a week to arrive, and longer for payments made by cheque in person", True),
        ("No, no me gusta, voy a llamar a mi banco.", False),
        ("Ja, was ist das, ich rufe also an", False),
        ("Dat is goed, we zijn in het weekend open of niet", False),
        ("No to my to zrobimy, a on nie", False),
        ("好的 我 的 号码 是 OK", False),
    ],
)
def test_english_is_told_from_other_languages(text, is_english):
    assert speaks_english(words(text), []) == is_english
