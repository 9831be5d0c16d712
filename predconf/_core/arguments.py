"""The types of the public arguments."""

from typing import Literal, TypeAlias

Expect: TypeAlias = Literal["positive", "negative"]
