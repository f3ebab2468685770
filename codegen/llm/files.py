"""A model's files, from a folder or from the Hugging Face hub. None of them is ever run as code."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from safetensors import SafetensorError, safe_open

from aiesim.arrays import Array
from aiesim.errors import RefusedError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHTS = "model.safetensors"


class ModelFiles:
    def __init__(self, model: str | Path) -> None:
        path = Path(model).expanduser()
        self.name = str(model)
        self._config = path if path.is_file() else None
        self._folder = path.parent if path.is_file() else path if path.is_dir() else None
        if self._folder is None and (path.parent.is_dir() or not _HUB_NAME.fullmatch(self.name)):
            raise RefusedError(
                f"{model}: no such folder; give one with a config.json, or a name on the Hugging "
                "Face hub, such as HuggingFaceTB/SmolLM2-135M-Instruct"
            )

    def config(self) -> Path:
        return self._config or self._file("config.json")

    def tokenizer(self) -> Any:
        tokenizers, path = _extra("tokenizers"), self._file("tokenizer.json")
        try:
            return tokenizers.Tokenizer.from_file(path).compile()
        except Exception as error:  # the library raises nothing narrower
            raise RefusedError(f"{path}: cannot be read as a tokenizer: {error}") from None

    def checkpoint(self) -> Checkpoint:
        with suppress(_MissingError):
            return Checkpoint([self._file(_WEIGHTS)])
        try:
            index = self._file(f"{_WEIGHTS}.index.json")
        except _MissingError:
            problem = f"has no {_WEIGHTS}; without --prompt no weights are needed"
            raise RefusedError(f"{self.name}: {problem}") from None
        try:
            shards = {Path(e).name for e in json.loads(index.read_bytes())["weight_map"].values()}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RefusedError(f"{index}: has no weight_map that names the files") from None
        return Checkpoint([self._file(shard) for shard in sorted(shards)])

    def _file(self, name: str) -> Path:
        if self._folder:
            if not (self._folder / name).is_file():
                raise _MissingError(f"{self._folder}: has no {name}")
            return self._folder / name
        hub = _extra("huggingface_hub")
        try:
            return Path(hub.hf_hub_download(self.name, name))
        except hub.errors.RemoteEntryNotFoundError:
            raise _MissingError(f"{self.name}: has no {name}") from None
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            problem = f"is no folder here, and the hub does not give its {name}: {reason}"
            raise RefusedError(f"{self.name}: {problem}") from None


class Checkpoint:
    """Weights in safetensors files, which stay mapped from disk until one is asked for."""

    def __init__(self, paths: list[Path]) -> None:
        self._folder = paths[0].parent
        self._files: dict[str, Any] = {}
        for path in paths:
            try:
                file: Any = safe_open(path, framework="numpy")
            except (SafetensorError, OSError) as error:
                raise RefusedError(f"{path}: cannot be read as safetensors: {error}") from None
            self._files |= dict.fromkeys(file.keys(), file)

    def tensor(self, key: str, shape: tuple[int, ...]) -> Array:
        if key not in self._files:
            raise RefusedError(f"{self._folder}: the weights lack {key}, which config.json implies")
        stored = self._files[key].get_slice(key)
        if stored.get_dtype() not in ("BF16", "F16", "F32") or tuple(stored.get_shape()) != shape:
            raise RefusedError(
                f"{self._folder}: {key} is {stored.get_shape()} of {stored.get_dtype()}, and "
                f"config.json implies {list(shape)} of floats"
            )
        array: Array = self._files[key].get_tensor(key)
        return array


class _MissingError(RefusedError):
    """A model has no file of some name."""


def _extra(package: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError:
        problem = f"this needs the package {package}; install aiesim with its extra `llm`"
        raise RefusedError(problem) from None
