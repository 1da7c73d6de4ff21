"""How long work tells its caller what is happening. Only commands print."""


class Reporter:
    """Says nothing. The commands and the tests have their own kinds."""

    def say(self, message: str) -> None:
        """Something worth keeping on the screen."""

    def waiting(self, message: str) -> None:
        """What is being waited for just now. Called often, mostly with the same text."""
