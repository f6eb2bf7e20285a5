"""A model's reply as it builds up, from one document or from a stream."""

from typing import Any

from msgspec import Struct


class Generation(Struct, gc=False):
    text: list[str] = []
    arguments: list[str] = []  # of tool calls. Where there are any, they hold the verdict
    asides: list[Any] = []  # the text of reasoning or of a refusal, unchecked, since it is only ever shown
    tokens: list[Any] = []  # with their logprobs
    stop: str | None = None
    thoughts: int = 0  # the pieces of reasoning, and of anything else that is no part of the answer
    hides_thoughts: bool = False  # it reasoned, and neither shows all of that nor counts it apart
    refused: bool = False
    in_aside: bool = False  # the block that is being streamed is no part of the answer
    final_text: str | None = None  # where the whole answer comes at the end, whatever was streamed
    usage: dict[str, Any] | None = None  # where a stream gives it in parts

    def add_text(self, piece: str) -> None:
        if piece != "":
            self.text.append(piece)

    def add_thought(self, piece: Any) -> None:
        self.thoughts += 1
        self.asides.append(piece)

    @property
    def pieces(self) -> list[str]:
        """Of the answer."""
        return self.arguments or self.text
