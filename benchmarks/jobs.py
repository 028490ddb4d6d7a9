"""Every job, by name."""

from benchmarks.context import jobs as context
from benchmarks.count import jobs as count
from benchmarks.doses import jobs as doses
from benchmarks.hitselect import jobs as hitselect
from benchmarks.images import jobs as images
from benchmarks.llda import jobs as llda
from benchmarks.mram import jobs as mram
from benchmarks.phenotypes import jobs as phenotypes
from benchmarks.plates import jobs as plates
from benchmarks.profiles import jobs as profiles
from benchmarks.scudo import jobs as scudo

MODULES = (profiles, plates, count, doses, mram, hitselect, scudo, llda, phenotypes, images, context)

JOBS = {name: job for module in MODULES for name, job in module.JOBS.items()}
# For scripts/check-gpu: `load(device, scale)` simulates an input in memory, and returns the work to time.
GPU_JOBS = {name: load for module in MODULES for name, load in module.GPU_JOBS.items()}
