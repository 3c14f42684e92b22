"""Kubernetes quantities as integers: millicores for CPU, whole units for everything else."""

import re
from collections.abc import Callable, ItemsView, Iterator, Mapping
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, Final

CPU: Final = "cpu"
MEMORY: Final = "memory"
RESOURCES: Final = (CPU, MEMORY)
MAX_AMOUNT: Final = 2**63 - 1

Amount = int | Fraction
"""An exact amount. Memory such as `1.1Gi` is not a whole number of bytes, and the API server minds."""

_MAX_LENGTH = 64
_LONGEST_SHARED_NAMES = 100
_SYNTAX = re.compile(
    r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,3}))?",
)
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = ("m", "", "k", "M", "G", "T", "P", "E")
_MULTIPLIERS = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    **{suffix: Fraction(1000) ** (power - 1) for power, suffix in enumerate(_DECIMAL)},
    **{suffix: Fraction(1024) ** power for power, suffix in enumerate(_BINARY)},
}


def parse_quantity(value: object) -> Fraction:
    """The exact value of a quantity, which JSON may carry as text or as a number."""
    return Fraction(*_ratio(value))


def parse_amount(resource: str, value: object) -> int:
    """Millicores or units, rounded up as Kubernetes does. Quota names such as `limits.cpu` count as CPU."""
    scaled, scale = _ratio(value)
    rounded_up = -(-scaled * (1000 if _is_cpu(resource) else 1) // scale)
    return max(-MAX_AMOUNT, min(MAX_AMOUNT, rounded_up))


def _ratio(value: object) -> tuple[int, int]:
    """Numerator and denominator. Fractions are many times slower, and a pod can hold thousands of values."""
    text = str(value)
    match = _SYNTAX.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a quantity such as 250m, 2 or 512Mi")
    number, suffix, exponent = match.groups()
    whole, _, decimals = number.partition(".")
    multiplier, power = _MULTIPLIERS[suffix or ""], int(exponent or 0) - len(decimals)
    numerator, denominator = int(whole + decimals) * multiplier.numerator, multiplier.denominator
    if power < 0:
        return numerator, denominator * _power_of_ten(-power)
    return numerator * _power_of_ten(power), denominator


@cache
def _power_of_ten(power: int) -> int:
    """The syntax allows about a thousand different ones."""
    return int(10**power)


def format_amount(resource: str, amount: int) -> str:
    """Canonical text: decimal for CPU (`587m`, `2`), binary for the rest (`250Mi`, else plain digits)."""
    base, suffixes = (1000, _DECIMAL) if _is_cpu(resource) else (1024, _BINARY)
    if amount == 0:
        return "0"
    power = 0
    while amount % base == 0 and power < len(suffixes) - 1:
        amount //= base
        power += 1
    return f"{amount}{suffixes[power]}"


def format_amounts(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_amount(resource, amount) for resource, amount in amounts.items()}


def describe_amount(resource: str, amount: int) -> str:
    """For people: as `format_amount`, but memory is rounded to whole mebibytes."""
    if resource.endswith(MEMORY) and amount >= 2**20:
        amount = round(amount / 2**20) * 2**20
    return format_amount(resource, amount)


def _is_cpu(resource: str) -> bool:
    return resource in (CPU, "requests.cpu", "limits.cpu")


class Amounts(Mapping[str, int]):
    """A resource list such as `{"cpu": "250m"}`, read as integers. Equal lists share one object."""

    __slots__ = ("_amounts", "_written", "exact", "get")

    # Sizing one pod calls these two some 40 times, so they are a dict's own method and no Python frame.
    get: Callable[..., Any]
    exact: Callable[[str], Amount | None]
    """As `get`, but to the thousandth of a unit that the API server stores."""

    def __init__(self, written: tuple[tuple[str, object], ...] = ()) -> None:
        self._written = tuple([(resource, str(value)) for resource, value in written])
        self._amounts = {resource: parse_amount(resource, text) for resource, text in self._written}
        fractions: dict[str, Amount] = {}
        for resource, text in self._written:
            if not _is_cpu(resource) and not text.rstrip("KMGTPEik").isdigit():
                scaled, scale = _ratio(text)
                thousandths = -(-scaled * 1000 // scale)
                if thousandths % 1000 and abs(thousandths) < MAX_AMOUNT:
                    fractions[resource] = Fraction(thousandths, 1000)
        self.get = self._amounts.get
        self.exact = (self._amounts | fractions).get if fractions else self.get

    @staticmethod
    def parse(quantities: Mapping[str, object] | None) -> "Amounts":
        written = tuple(quantities.items()) if quantities else ()
        # Sharing keeps a list alive, so it is only for lists of an ordinary size.
        if quantities and len("".join(quantities)) > _LONGEST_SHARED_NAMES:
            return Amounts(written)
        try:
            return _shared_amounts(written)
        except TypeError:
            raise ValueError("an object or a list is not a quantity such as 250m, 2 or 512Mi") from None

    @staticmethod
    def of(amounts: Mapping[str, int]) -> "Amounts":
        return Amounts.parse(format_amounts(amounts))

    def as_written(self) -> dict[str, str]:
        return dict(self._written)

    def items(self) -> ItemsView[str, int]:
        return self._amounts.items()

    def __getitem__(self, resource: str) -> int:
        return self._amounts[resource]

    def __contains__(self, resource: object) -> bool:
        return resource in self._amounts

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def __eq__(self, other: object) -> bool:
        return self._amounts == (other._amounts if isinstance(other, Amounts) else other)

    def __hash__(self) -> int:
        return hash(frozenset(self._amounts.items()))

    def __repr__(self) -> str:
        return f"Amounts({self.as_written()})"


_shared_amounts = lru_cache(maxsize=4096)(Amounts)
NO_AMOUNTS: Final = Amounts()


def check_not_negative(*lists: Amounts) -> None:
    """For a stored record's `__post_init__`, where a ValueError makes the record unreadable."""
    if any(amount < 0 for amounts in lists for _, amount in amounts.items()):
        raise ValueError("an amount is negative")


class Quantity:
    """A lone quantity, such as a boost's size or an OOM bump ratio."""

    __slots__ = ("text", "value")

    def __init__(self, written: object) -> None:
        self.text = str(written)
        self.value = parse_quantity(written)

    def amount(self, resource: str) -> int:
        return parse_amount(resource, self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Quantity({self.text!r})"
