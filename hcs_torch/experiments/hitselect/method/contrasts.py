"""What is compared with what."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hcs_torch.errors import InputError, some

ROLES = ("control", "treated", "initial")  # in the order of a contrast's groups


@dataclass(frozen=True)
class Contrast:
    """Treated samples, and the controls that they are set against."""

    name: str
    control: list[str]
    treated: list[str]
    initial: list[str] = field(default_factory=list)  # from before the selection
    further: list[list[str]] = field(default_factory=list)  # groups of replicates that a design matrix brings in
    coefficients: tuple[float, ...] = (-1.0, 1.0)  # of the log counts of the control, the treated and those groups
    levels: tuple[str, ...] = ()  # of the sample sheet's columns that set it apart, such as its cell line

    def __post_init__(self) -> None:
        sides = {"a control and treated": (self.control, self.treated)}
        sides |= {"initial and a control": (self.initial, self.control)}
        sides |= {"initial and treated": (self.initial, self.treated)}
        for roles, (first, second) in sides.items():
            if both := [name for name in second if name in first]:
                raise InputError(
                    f"{some(map(repr, both))} is both {roles} in the contrast {self.name!r}; take it out of one"
                )
        if self.initial and self.further:
            raise InputError(
                f"initial is set, but the contrast {self.name!r} of the design matrix has more than two groups of "
                "samples; give a table of contrast, control and treated, or drop initial"
            )

    @property
    def groups(self) -> list[list[str]]:
        """Its groups of replicates: the control, the treated, and then any others."""
        return [self.control, self.treated, *([self.initial] if self.initial else self.further)]


def opposites_by_side(contrasts: Sequence[Contrast]) -> dict[tuple[str, ...], list[list[str]]]:
    """Each group of control or treated samples, with all the groups that it is set against."""
    opposites: dict[tuple[str, ...], list[list[str]]] = {}
    for contrast in contrasts:
        for side, opposite in ((contrast.treated, contrast.control), (contrast.control, contrast.treated)):
            opposites.setdefault(tuple(side), []).append(opposite)
    return opposites
