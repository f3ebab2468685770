"""`aiesim llm`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aiesim.errors import RefusedError
from aiesim_cli import console, options

if TYPE_CHECKING:
    from codegen.llm.prediction import Prediction
    from codegen.llm.text import Completion

_CONTEXT = 1024
_TOKENS = 16


class Weights(StrEnum):
    BF16 = "bf16"
    Q4 = "q4"


class Math(StrEnum):
    FAST = "fast"
    EXACT = "exact"


def llm(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A model's folder, or its name on Hugging Face."),
    ],
    weights: Annotated[
        Weights, typer.Option(help="q4 has 4 bits, and a scale for each 32 weights.")
    ] = Weights.BF16,
    context: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help=f"Time a prompt of N tokens.  [default: the prompt's, or {_CONTEXT}]",
        ),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Continue this plain text on the simulated array."),
    ] = None,
    tokens: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help=f"Generate at most N tokens.  [default: {_TOKENS}]"),
    ] = None,
    device: Annotated[
        str, typer.Option("--device", metavar="DEVICE", help="A built-in device or a device file.")
    ] = "ryzen-ai-350",
    math: Annotated[
        Math | None,
        typer.Option(
            help="fast takes the chip's approximations.  [default: fast for q4, else exact]"
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the report, and a page for each program, here."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Predict a language model's times, and generate text on the simulated array."""
    from aiesim.device.loading import load_device
    from codegen.llm.config import read_config
    from codegen.llm.files import ModelFiles
    from codegen.llm.prediction import check_length, predict
    from codegen.llm.programs import Deployment
    from codegen.llm.text import Completion
    from visualizations.llm import llm_summary

    if tokens is not None and prompt is None:
        raise RefusedError("--tokens counts what follows a prompt; give --prompt too")
    options.refuse_file_as_folder(out)
    files = ModelFiles(model)
    config = read_config(files.config())
    math = math or (Math.FAST if weights is Weights.Q4 else Math.EXACT)
    deployment = Deployment(config, load_device(device), weights.value, math.value)
    check_length(deployment, context or 1, "the context")
    written: dict[str, Any] = {"token_ids": [], "text": None}
    if prompt is not None:
        completion = Completion(files, deployment, prompt, tokens or _TOKENS)
        _generate(completion, prompt, quietly=as_json)
        written = {"token_ids": completion.token_ids, "text": completion.text}
        context = context or len(completion.prompt_ids)
    with console.progress_bar("Simulating") as progress:
        context = context or min(_CONTEXT, config.max_position_embeddings)
        prediction = predict(deployment, context, progress)
    report = {**prediction.to_dict(), "model": model, **written}
    if as_json:
        console.show_json(report)
    else:
        console.show(llm_summary(report))
    if out is not None:
        _save(out, model, prediction, report)


def _generate(completion: Completion, prompt: str, quietly: bool) -> None:
    from itertools import chain

    for text in chain([prompt], completion.generate(), ["\n"]):
        if not quietly:
            console.stream(text)


def _save(out: Path, model: str, prediction: Prediction, report: dict[str, Any]) -> None:
    from aiesim.documents.folders import replacing_last_run
    from aiesim.saving import save_report
    from visualizations.output import write_views

    with replacing_last_run(out):
        save_report(out, report)
        for name, phase in (("prefill", prediction.prefill), ("decode", prediction.decode)):
            save_report(out / name, phase.report.to_dict())
            write_views(out / name, phase.report, None, None, name=f"{model}: {name}")
    console.note(f"\nWrote {out}; open {out / 'decode' / 'report.html'} in a browser.")
