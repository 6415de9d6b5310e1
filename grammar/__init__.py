"""Lark grammars: the model language and its data formats."""
