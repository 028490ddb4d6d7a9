"""Running any experiment: find its files, analyse them, and write the results with their record."""

import inspect
import json
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, fields
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from hcs_torch import progress
from hcs_torch.errors import InputError
from hcs_torch.io.demo_files import DEMO_FOLDER
from hcs_torch.io.files import find_files
from hcs_torch.io.records import RECORD, RECORD_VERSION
from hcs_torch.ledger import Ledger
from hcs_torch.run import offers, record
from hcs_torch.run.config import Files, Outcome, RunConfig, in_memory
from hcs_torch.run.demo import command_for
from hcs_torch.run.earlier import check_earlier_runs
from hcs_torch.run.folder import staged
from hcs_torch.run.ownership import checksums

REPORT = "report.html"
WRITERS = 4  # files written at once

Function = TypeVar("Function", bound=Callable[..., Any])


def run(config: RunConfig, *, write: bool = True) -> Outcome:
    """Run the experiment of ``config``. Its files appear in ``config.out`` only once all are complete."""
    ledger = Ledger()
    files = find_inputs(config, ledger)
    check_earlier_runs(config, files, ledger)
    with progress.shown(config.progress):
        if not write:
            return _analysed(config, files, None, ledger)
        started = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        paths = [path for found in files.values() for path in found]
        out = config.out_folder()
        inputs = cache(partial(record.inputs, config, files))
        job = record.job(config, inputs()) if config.RESUMES and out else None
        with staged(out, config.NAME, config.overwrite, paths, job) as staging, ThreadPoolExecutor(1) as hasher:
            summed = hasher.submit(inputs)
            outcome = _analysed(config, files, staging, ledger)
            outcome.folder = staging.parent
            _write_files(outcome, staging)
            _write_record(config, outcome, staging, {"started": started, "inputs": summed.result()})
    return outcome


def result_of(kind: type[RunConfig], settings: Mapping[str, Any]) -> Any:
    """Run an experiment for its Python function, which writes nothing unless ``out`` is set."""
    config = kind.of(settings)
    return run(config, write=config.out is not None).result


def with_settings(kind: type[RunConfig]) -> Callable[[Function], Function]:
    """Show the keys of ``kind``, with their defaults and help, in a function that takes them as typed keywords.

    Editors and mypy read the keywords' types. This is for ``help`` and for notebooks, which look at the live function.
    """

    def document(function: Function) -> Function:
        declared, defaults = inspect.signature(function), kind()
        leading = [part for part in declared.parameters.values() if part.kind is not part.VAR_KEYWORD]
        keys = [key for key in fields(kind) if key.name not in declared.parameters]
        keywords = [
            inspect.Parameter(key.name, inspect.Parameter.KEYWORD_ONLY, default=getattr(defaults, key.name))
            for key in keys
        ]
        function.__signature__ = declared.replace(parameters=leading + keywords)  # type: ignore[attr-defined]
        lines = [f"    {key.name}: {key.metadata['about']}" for key in keys]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Settings:", *lines])
        return function

    return document


def find_inputs(config: RunConfig, ledger: Ledger) -> Files:
    """The files that the settings name, by key. One that is not there is refused."""
    sources = _named_sources(config)
    if sources and config.input is None:
        raise InputError(f"{next(iter(sources))} is set but input is not; set input to the measurements")
    files, passed_over = {}, {}
    for key, endings in sources.items():
        files[key], passed_over[key] = find_files(getattr(config, key), key, endings, ledger)
    # A folder may hold the layout beside the measurements.
    taken = {path.resolve() for key, paths in files.items() if key != "input" for path in paths}
    for key, others in passed_over.items():
        unused = [path for path in others if path.resolve() not in taken]
        ledger.leave_out("file", f"not a kind of file that {key} takes", unused)
    if len(files.get("input", ())) > 1:
        files["input"] = [path for path in files["input"] if path.resolve() not in taken] or files["input"]
    return files


def _named_sources(config: RunConfig) -> dict[str, tuple[str, ...]]:
    """The keys that are set to paths, each with the endings to look for in a folder; none stands for tables'."""
    kinds = {key.name: key.metadata["files"] for key in fields(config) if key.metadata["files"]}
    named = [key for key in kinds if getattr(config, key) is not None and not in_memory(getattr(config, key))]
    return {key: () if kinds[key] is True else kinds[key] for key in named}


def _analysed(config: RunConfig, files: Files, staging: Path | None, ledger: Ledger) -> Outcome:
    """The outcome for ``files``, or for the demo's if there is no input. Without ``staging``, nothing is kept."""
    if config.input is None:
        return _demonstrated(config, staging, ledger)
    with ledger.stage("import"):  # torch is loaded only now, when keys, files and the output folder have passed
        from hcs_torch.run.memory import on_device
    analyse = partial(config.analyse_into, staging, files) if staging else partial(config.analyse, files)
    return on_device(analyse, config, ledger)


def _demonstrated(config: RunConfig, staging: Path | None, ledger: Ledger) -> Outcome:
    """Write a simulated screen's files, and analyse them as anyone's."""
    simulator = config.program(ledger, "demo")
    with nullcontext(staging) if staging else TemporaryDirectory() as parent:
        folder = Path(parent, DEMO_FOLDER)
        folder.mkdir(exist_ok=True)
        with ledger.stage("simulate"):
            demo = simulator.write(folder, config)
        given = demo.applied_to(config, folder)
        outcome = _analysed(given, find_inputs(given, ledger), staging, ledger)
    if staging:
        kept = staging.parent / DEMO_FOLDER
        again = f"The simulated files are in {kept}. To analyse them, or yours in their place: "
        outcome.summary.insert(0, f"No input was given, so {config.DEMO}.")
        outcome.summary += [*demo.found(outcome.result, staging), again + command_for(demo.applied_to(config, kept))]
        outcome.written.append(DEMO_FOLDER)
    return outcome


def _write_files(outcome: Outcome, staging: Path) -> None:
    from hcs_torch.io.write import write_table

    sizes = {name: 1 if callable(content) else content.size for name, content in outcome.files.items()}

    def write(name: str) -> None:
        content = outcome.files[name]
        if callable(content):
            content(staging / name)
        else:
            write_table(content, staging / name)
        advance(sizes[name])

    with (
        outcome.ledger.stage("write"),
        progress.task("Writing", sum(sizes.values())) as advance,
        ThreadPoolExecutor(WRITERS) as pool,
    ):
        list(pool.map(write, outcome.files))


def _write_record(config: RunConfig, outcome: Outcome, staging: Path, about: record.Record) -> None:
    ledger = outcome.ledger
    kinds = {offer: kind for kind, offer in offers.KINDS.items()}
    outputs = [*outcome.written, *outcome.files, *([REPORT] if config.report else [])]
    content = {
        "format_version": RECORD_VERSION,
        "experiment": config.NAME,
        "simulated": config.input is None,
        "config": record.settings(config),
        "versions": record.versions(),
        "device": ledger.device,
        "seed": config.seed,
        **about,
        "outputs": outputs,
        "summary": outcome.summary,
        "checks": [asdict(check) for check in ledger.checks],
        "offers": [{"kind": kinds[type(offer)], **asdict(offer)} for offer in outcome.result.offers()],
        "figures": {name: float(value) if math.isfinite(value) else None for name, value in outcome.figures.items()},
        "notes": ledger.notes,
        "seconds": ledger.seconds,
        "left_out": [{**asdict(entry), "count": len(entry.items)} for entry in ledger.left_out],
    }
    if config.report:
        from hcs_torch.report.page import render

        with ledger.stage("report"):
            (staging / REPORT).write_text(render(config.TITLE, outcome.sections(), content), "utf-8", "replace")
    content["checksums"] = checksums(staging, outputs)
    (staging / RECORD).write_text(json.dumps(content, indent=1, ensure_ascii=False), "utf-8", "replace")
