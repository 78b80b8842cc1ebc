"""The home of the methods that tensors take from the language's functions. methods.pyi lists them for editors."""


class TileMethods:
    """`tilewright.language` fills this in."""
