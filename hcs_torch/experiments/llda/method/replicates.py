"""Which experiments are replicates, and which of them disagree with the others."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.topics.profiles import agreement
from hcs_torch.ops.topics.sharing import MOSTLY_ALIKE

UNRELATED = 0.1  # an agreement of hits so low that a shared topic is mere chance
_MARKED = re.compile(r"(.+?)(?:[ _.-]*rep(?:licate)?[ _.-]?(?:\d+|[a-z])|[ _.-]r\d+)", re.IGNORECASE)
_BARE = re.compile(r"(.+?)[ _-](\d{1,2}|[A-Ha-h])")


def groups_from_names(names: pd.Index) -> dict[str, str]:
    """Replicates are named alike but for an ending such as ``rep2``, or for one that counts: 1, 2 ... or A, B ...

    >>> groups_from_names(pd.Index(["MMS_1", "MMS_2", "HU rep1", "HU rep3", "CPT_1", "CPT_10"]))
    {'HU rep1': 'HU', 'HU rep3': 'HU', 'MMS_1': 'MMS', 'MMS_2': 'MMS'}
    """
    groups = {name: match[1] for name in names if (match := _MARKED.fullmatch(name))}
    numbered: dict[str, dict[str, int]] = {}
    for name in names:
        if name not in groups and (match := _BARE.fullmatch(name)):
            number = int(match[2]) if match[2].isdecimal() else ord(match[2].lower()) - ord("a") + 1
            numbered.setdefault(match[1], {})[name] = number
    for stem, members in numbered.items():
        # Doses do not count up one by one, and exp_1, exp_2 ... of a whole table only number its columns.
        if max(members.values()) <= len(members) + 1 and len(members) <= max(len(names) / 2, 3):
            groups |= dict.fromkeys(members, stem)
    return groups


def replicate_groups(given: Mapping[str, str] | None, names: pd.Index, ledger: Ledger) -> dict[str, str]:
    """The group of each experiment that has one: as ``given``, or else by its name."""
    if given is None:
        return groups_from_names(names)
    if not any(name in names for name in given):
        raise InputError(
            f"replicates matches no experiment: it names {some(given, 3)}, and input has {some(names, 3)}; "
            "spell them as in the input's header"
        )
    ledger.leave_out("replicate", "not in the input", (name for name in given if name not in names))
    return {name: group for name, group in given.items() if group}


def compare_replicates(groups: Mapping[str, str], names: pd.Index, shares: Tensor, counts: Tensor) -> pd.DataFrame:
    """Each replicate's agreement with the others of its group: in topic ``shares``, and in the hits themselves.

    Topics alone would miss a failed array that lands in the right one by chance, and would set two good replicates
    at odds where their mechanism has been split between two topics.
    """
    group = pd.Series([groups.get(name) for name in names], dtype=object)
    rows = np.flatnonzero(group.notna() & group.duplicated(keep=False))
    measures = np.empty((2, 0))
    if len(rows):
        members = Segments.of(torch.tensor(pd.factorize(group[rows])[0], device=shares.device))
        index = torch.tensor(rows, device=shares.device)
        measures = torch.stack([agreement(part[index], members) for part in (shares, counts)]).cpu().numpy()
    table = pd.DataFrame({"experiment": names[rows], "treatment": group.to_numpy()[rows]})
    disagrees = (measures.max(0) < MOSTLY_ALIKE) | (measures[1] < UNRELATED)
    return table.assign(topic_agreement=measures[0], hit_agreement=measures[1], disagrees=disagrees)
