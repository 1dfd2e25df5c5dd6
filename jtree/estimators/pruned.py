"""A fitted model in, a pruned model out."""

__all__: list[str] = []
