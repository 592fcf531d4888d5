"""Where a figure came from. This informs a person, and decides nothing."""

from collections import defaultdict
from decimal import ROUND_HALF_UP, Context, Decimal

from thinkact.provenance.evidence import Evidence
from thinkact.provenance.readings import CALCULATOR, CLOCK, Reading, as_free_text
from thinkact.provenance.source import NOWHERE, Place
from thinkact.provenance.values import Figure, figures_in

_RANKS = {"user": 0, "cell": 1, "computed": 1, "text": 2, "nowhere": 3}
_ROUNDING = Context(prec=100, rounding=ROUND_HALF_UP)
_MAX_ROUNDED_DECIMALS = 4


class FigureIndex:
    """Every figure in the evidence, with the most trusted place that holds it."""

    def __init__(self) -> None:
        self._exact: dict[Decimal | str, Place] = {}
        self._rounded: dict[int, dict[Decimal | str, Place]] = defaultdict(dict)
        """By the number of decimals."""
        self._readings_added = 0

    def catch_up(self, evidence: Evidence) -> None:
        """Add the readings that the evidence has gained since the last time."""
        for reading in evidence.readings[self._readings_added :]:
            self._add(reading)
        self._readings_added = len(evidence.readings)

    def place_of(self, figure: Figure) -> Place:
        places = [self._exact.get(key, NOWHERE) for key in figure.keys]
        for number in figure.numbers:
            places.append(self._rounded[_decimals(number)].get(number, NOWHERE))
        return min(places, key=_rank)

    def _add(self, reading: Reading) -> None:
        operands = list(figures_in(reading.asked))
        echoes = {key for operand in operands for key in operand.keys}
        place = self._of_calculation(operands) if reading.place == CALCULATOR else reading.place
        for text in reading.texts:
            for figure in figures_in(text):
                is_whole = figure.text == text.removeprefix("-")
                # A count of 1 is no echo of LIMIT 1, and lineage has set constants apart.
                is_computed = is_whole and place.origin == "computed"
                if is_computed or echoes.isdisjoint(figure.keys):
                    is_kept = is_whole or place.origin == "user" or place == CLOCK
                    self._keep(figure, place if is_kept else as_free_text(place))

    def _keep(self, figure: Figure, place: Place) -> None:
        # A cell or a result always has a decimal point, which is the first reading.
        is_value = place.origin in ("cell", "computed")
        for key in figure.keys[:1] if is_value else figure.keys:
            _keep_best(self._exact, key, place)
        for number in figure.numbers[:1] if place.origin != "user" else ():
            for decimals in range(min(_decimals(number), _MAX_ROUNDED_DECIMALS + 1)):
                rounded = _ROUNDING.quantize(number, Decimal(10) ** -decimals)
                _keep_best(self._rounded[decimals], rounded, place)

    def _of_calculation(self, operands: list[Figure]) -> Place:
        """A result is as doubtful as its operands, of which some may be constants, such as 100."""
        places = [self.place_of(operand) for operand in operands]
        if text := next((place for place in places if place.origin == "text"), None):
            return Place("text", f"computed from {text.where.removeprefix('computed from ')}")
        if all(place.is_doubtful for place in places):
            return Place("nowhere", "computed from numbers that were not found")
        return CALCULATOR


def _keep_best(places: dict[Decimal | str, Place], key: Decimal | str, place: Place) -> None:
    # Of equals, the latest result is the likeliest source, and the first text is the original.
    known = places.get(key, place)
    places[key] = min((known, place) if place.is_doubtful else (place, known), key=_rank)


def _rank(place: Place) -> int:
    return _RANKS[place.origin]


def _decimals(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)
