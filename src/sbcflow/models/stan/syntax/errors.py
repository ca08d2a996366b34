"""The error of a program that cannot be read or rewritten."""


class CannotRewrite(Exception):
    """The program has a form that this package does not handle, though CmdStan may well run it.

    The message is a clause that names the line and the form, to go inside a longer sentence.
    """

    def __init__(self, line: int, form: str) -> None:
        super().__init__(line, form)
        self.line, self.form = line, form

    def __str__(self) -> str:
        return f"line {self.line} has {self.form}"
