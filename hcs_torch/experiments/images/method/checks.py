"""Whether the images can carry an answer."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.images.method import wavelet
from hcs_torch.experiments.images.method.quality import FLAGS
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.options import ImagesOptions, Origin
from hcs_torch.ledger import Ledger, Status, grade, worst
from hcs_torch.tables.values import span

FLAGGED_SHARES = {"warn": 0.05, "fail": 0.25}  # of a plate's fields; a few poor ones are usual
LOST_SHARES = {"warn": 0.0, "fail": 0.1}
FEW_CELLS = {"warn": 20, "fail": 5}  # in the median well: a mean of 20 is still uncertain by a fifth of the cells' SD
SMALL_NUCLEI = 7.0  # pixels across: too few for a shape or a texture
SIZE_RATIO = 1.6  # between the diameter looked for and that found, or between two plates'
FAINT_NUCLEI = {"warn": 5.0, "fail": 3.5}  # noise SDs; with noise added to labelled fields, a quarter are missed at 3


def check(result: ImagesResult, listed: int, options: ImagesOptions, origin: Origin) -> None:
    """Record the checks of a run that set out to read ``listed`` fields."""
    _check_reading(len(result.fields), listed, result.ledger)
    if len(result.fields):
        _check_flags(result.fields, result.ledger)
        _check_cells(result.wells, result.ledger)
        guessed = origin == "wavelet" and options.diameter is None
        plates = result.plates.drop_duplicates("plate").set_index("plate")
        _check_size(plates, guessed, result.ledger)
        if origin != "masks" and plates["found_diameter"].notna().any():
            _check_contrast(plates.dropna(subset="found_diameter"), result.ledger)


def check_copies(fields: pd.DataFrame, ledger: Ledger) -> None:
    """Fail if two wells have a field with the same fingerprint. Nothing says which of them it belongs to."""
    wells = (fields["plate"] + " " + fields["well"])[fields["cells"] > 0]
    shared = wells[fields["fingerprint"].duplicated(keep=False)].groupby(fields["fingerprint"], sort=False)
    if pairs := [" and ".join(names[:2]) for _, names in shared if len(names) > 1]:
        detail = f"The same image stands for two wells: {some(dict.fromkeys(pairs), 4)}. Both were measured, "
        ledger.check("Distinct wells", "fail", detail + "but one has another's cells. Export them again.")


def _check_reading(read: int, listed: int, ledger: Ledger) -> None:
    detail = f"{read:,} of {counted(listed, 'field')} could be read."
    if read < listed:
        detail += " All should be. The others are left out, and listed with the reason."
    ledger.check("Fields read", grade(1 - read / listed, **LOST_SHARES), detail)


def _check_flags(fields: pd.DataFrame, ledger: Ledger) -> None:
    flagged = fields[list(FLAGS)].any(axis=1)
    if not flagged.any():
        ledger.check("Flagged fields", "pass", "No field is empty, blurred, obscured, saturated or dirty.")
        return
    shares = flagged.groupby(fields["plate"]).mean()
    words = {flag: "with debris" if flag == "debris" else flag for flag in FLAGS if fields[flag].any()}
    kinds = ", ".join(f"{fields[flag].sum():,} {word}" for flag, word in words.items())
    where = f", and {shares.max():.0%} on plate {shares.idxmax()}" if len(shares) > 1 else ""
    detail = (
        f"Flagged: {flagged.sum():,} of {counted(len(fields), 'field')} ({kinds}){where}. Up to "
        f"{FLAGGED_SHARES['warn']:.0%} is usual. They are marked in fields.csv."
    )
    if unused := int((fields["used"] == 0).sum()):
        detail += f" Left out: {counted(unused, 'field')} that would give wrong features."
    if (flagged & (fields["used"] > 0)).any():
        detail += " The others are kept, as a treatment may be the cause."
    ledger.check("Flagged fields", grade(shares.max(), **FLAGGED_SHARES), detail)


def _check_cells(wells: pd.DataFrame, ledger: Ledger) -> None:
    if wells.empty:
        ledger.check("Cells in a well", "fail", "Every field was left out. Image again, or set exclude_flaws=false.")
        return
    medians = wells.groupby("plate")["metadata_measured_cells"].median()
    where = f" of plate {medians.idxmin()}, which has the fewest," if len(medians) > 1 else ""
    detail = f"The median well{where} has {counted(round(medians.min()), 'cell')}; a well's features need "
    detail += f"{FEW_CELLS['warn']} or more to be steady."
    status = grade(medians.min(), **FEW_CELLS)
    if status != "pass":
        detail += " All wells were measured. Check that nuclei names the DNA stain, or image more fields."
    ledger.check("Cells in a well", status, detail)


def _check_size(plates: pd.DataFrame, by_wavelets: bool, ledger: Ledger) -> None:
    sought, found = plates["diameter"], plates["found_diameter"]
    sizes = span(found, ".0f")
    sentences = [f"The typical nucleus is {sizes} pixels across."] if found.notna().any() else []
    at_ceiling = (sought >= wavelet.MOST_DIAMETER - 0.1) & by_wavelets
    remedy = "Look at the outlines, and set diameter if they are wrong."
    doubts: list[tuple[pd.Series, Status, str]] = [
        (found.isna(), "fail", "no nucleus was found in the sampled fields. Check that nuclei names the DNA stain."),
        (
            at_ceiling,
            "fail",
            "the wavelets' diameter ran to its limit, as it does when a colony passes for one nucleus. "
            "Set diameter, or segmentation=network.",
        ),
        (_unlike(found, sought) & ~at_ceiling, "warn", f"the nuclei are not of the size that was sought. {remedy}"),
        (_unlike(found, found.median()), "warn", f"nuclei differ in size from the other plates'. {remedy}"),
        (found < SMALL_NUCLEI, "warn", "nuclei are so small that their shapes and textures mean little."),
    ]
    raised = [(status, f"On plate {some(plates.index[on], 3)}, {doubt}") for on, status, doubt in doubts if on.any()]
    sentences += [sentence for _, sentence in raised] or ["From 10 to 150 is usual."]
    ledger.check("Nuclear size", worst(status for status, _ in raised), " ".join(sentences))


def _check_contrast(plates: pd.DataFrame, ledger: Ledger) -> None:
    contrast = plates["brightness"] / plates["noise"]
    where = f" on plate {contrast.idxmin()}, the faintest," if len(plates) > 1 else ""
    detail = f"The typical nucleus{where} stands {contrast.min():.1f} times the camera's noise above the background; "
    detail += "10 or more is usual."
    status = grade(contrast.min(), **FAINT_NUCLEI)
    if status != "pass":
        detail += " Fainter nuclei may have been missed. Look at the outlines, and expose or stain for longer."
    ledger.check("Nuclear contrast", status, detail)


def _unlike(sizes: pd.Series, others: pd.Series | float) -> pd.Series:
    return (sizes > SIZE_RATIO * others) | (SIZE_RATIO * sizes < others)
