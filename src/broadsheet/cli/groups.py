"""Options that several commands share, defined once as the fields of a dataclass."""

import dataclasses
import functools
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and gather them for the call.

    >>> @dataclasses.dataclass
    ... class Size:
    ...     width: int = 1
    ...     height: int = 2
    >>> def draw(name: str, *, size: Size) -> None:
    ...     print(name, size.width, size.height)
    >>> flattened(draw)(name="box", width=3, height=4)
    box 3 4
    """
    groups: dict[str, Any] = {}
    flat: list[Parameter] = []
    for one in signature(command).parameters.values():
        if dataclasses.is_dataclass(one.annotation):
            groups[one.name] = one.annotation
            flat += signature(groups[one.name]).parameters.values()
        else:
            flat.append(one)

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field.name) for field in dataclasses.fields(group)))
        command(**given)

    keywords = [one.replace(kind=Parameter.KEYWORD_ONLY) for one in flat]
    vars(call)["__signature__"] = signature(command).replace(parameters=keywords)
    call.__annotations__ = {one.name: one.annotation for one in flat}
    return call
