"""From a prompt's text to the model's, token by token."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from aiesim.errors import RefusedError, RunError
from codegen.llm.files import ModelFiles
from codegen.llm.generation import greedy_logits
from codegen.llm.prediction import check_length
from codegen.llm.programs import Deployment


class Completion:
    """A plain prompt, with no chat template, and what the model has written after it so far."""

    def __init__(self, files: ModelFiles, deployment: Deployment, prompt: str, tokens: int) -> None:
        self._deployment, self._most = deployment, tokens
        self._tokenizer, self._checkpoint = files.tokenizer(), files.checkpoint()
        try:
            self.prompt_ids: list[int] = list(
                self._tokenizer.encode(prompt, padding=None, truncation=None).ids
            )
        except Exception as error:  # the library raises nothing narrower
            raise RefusedError(f"the tokenizer does not take the prompt: {error}") from None
        if not self.prompt_ids:
            raise RefusedError("the prompt has no tokens; give --prompt some text")
        if (largest := max(self.prompt_ids)) >= (known := deployment.config.vocab_size):
            problem = f"the tokenizer gives the token {largest}, and the model has {known:,}"
            raise RefusedError(f"{files.name}: {problem}")
        check_length(deployment, len(self.prompt_ids) + tokens, "the prompt and its completion")
        self.token_ids: list[int] = []
        self.text = ""

    def generate(self) -> Iterator[str]:
        """Yields the text as it comes, until the model ends it or the tokens are used up."""
        deployment = self._deployment
        stream = self._tokenizer.decode_stream(self.prompt_ids, skip_special_tokens=True)
        for logits in greedy_logits(deployment, self._checkpoint, self.prompt_ids, self._most):
            if np.isnan(logits).any():
                raise RunError(f"the logits of token {len(self.token_ids) + 1} hold NaN")
            token = int(logits.argmax())
            self.token_ids.append(token)
            # A character may span several tokens, and comes only once it is whole.
            text = stream.step(token) or ""
            self.text += text
            yield text
            if token in deployment.config.end_tokens:
                break
