"""Give a command function the fields of a dataclass as its keyword options."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar

from jaxdist.config.jobs import AnyPath
from jaxdist.config.settings_file import attribute_errors, read_settings_file
from jaxdist.errors import JaxdistError

Options = ParamSpec("Options")
Config = TypeVar("Config")
Result = TypeVar("Result", covariant=True)
Inputs = AnyPath | Sequence[AnyPath]


class Command(Protocol[Options, Result]):
    def __call__(
        self, inputs: Inputs, output: AnyPath, *args: Options.args, **options: Options.kwargs
    ) -> Result: ...


def expand_options(
    config_type: Callable[Options, Config],
) -> Callable[[Callable[[Inputs, AnyPath, Config], Result]], Command[Options, Result]]:
    """Replace a function's third parameter by the fields of `config_type`, with their docs."""

    def decorate(function: Callable[[Inputs, AnyPath, Config], Result]) -> Any:
        @wraps(function)
        def command(*args: Any, **kwargs: Any) -> Result:
            arguments = signature.bind_partial(*args, **kwargs).arguments
            settings: dict[str, Any] = {}
            if settings_path := arguments.get("config"):
                defaults = {parameter.name: parameter.default for parameter in parameters}
                settings = read_settings_file(Path(settings_path), defaults)
            names_from_file, arguments = settings.keys() - arguments.keys(), settings | arguments
            for name in (x.name for x in parameters[:2] if x.name not in arguments):
                raise JaxdistError(f"{function.__name__} needs its {name}")
            inputs, output = (arguments.pop(parameter.name) for parameter in parameters[:2])
            with attribute_errors(settings_path, names_from_file):
                return function(inputs, output, config_type(**arguments))  # type: ignore[call-arg]

        sections = (inspect.cleandoc(base.__doc__ or "") for base in config_type.__mro__)  # type: ignore[attr-defined]
        docs = "".join(section.partition("Args:")[2] for section in sections)
        fields = sorted(
            inspect.signature(config_type).parameters.values(),
            key=lambda field: docs.index(f"\n    {field.name}:"),
        )
        signature = inspect.signature(function)
        parameters = [*signature.parameters.values()][:2]
        parameters += [field.replace(kind=field.KEYWORD_ONLY) for field in fields]
        command.__signature__ = signature = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__doc__ = f"{inspect.getdoc(function)}{docs}"
        return command

    return decorate
