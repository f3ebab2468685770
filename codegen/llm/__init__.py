"""Language models of the Llama family: their times from a config, and their text from weights."""
