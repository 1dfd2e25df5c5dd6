"""A fitted model in; text, a picture, SQL or a file out."""

__all__: list[str] = []
