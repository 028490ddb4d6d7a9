"""The files and variables that the examples of the guide and the reference name, made small in the current folder."""

from hcs_torch.experiments.profiles.simulate import profile_screen
from tests.docs.saving import save


def make():
    wells = profile_screen(compounds=10, replicates=2, mechanisms=2, features=12, moved_features=4).wells
    about = ["Metadata_Compound", "Metadata_Concentration", "Metadata_moa"]
    save(wells, "wells.csv")
    wells.to_parquet("normalized.parquet")
    wells.drop(columns=about).to_parquet("embeddings.parquet")
    save(wells[["Metadata_Plate", "Metadata_Well", *about]].rename(columns={"Metadata_moa": "class"}), "platemap.csv")
    return {"wells": wells}
