"""The Program: everything that the chip and its host would be given."""
