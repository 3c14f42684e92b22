"""Label selectors, and the requirement form that node affinity and quota scopes share with them."""

from collections.abc import Mapping

from vpa_core.api.meta import NO_LABELS, Labels, View


class Requirement(View, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None:
                return self._compares(value)
        return False

    def _compares(self, value: str) -> bool:
        try:
            difference = int(value) - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


class Selector(View, frozen=True):
    match_labels: Labels = NO_LABELS
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return has_labels(labels, self.match_labels) and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in wanted.items())
