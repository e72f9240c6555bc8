"""What every group of options is declared with."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from dr_dask.options import values as parse

Text = Annotated[str, BeforeValidator(parse.text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(parse.items)]
Paths = Annotated[tuple[Text, ...], BeforeValidator(parse.one_or_many)]
Pattern = Annotated[str, AfterValidator(parse.pattern)]
Size = Annotated[tuple[int, int], BeforeValidator(parse.size)]
Range = Annotated[tuple[float, float], BeforeValidator(parse.items), AfterValidator(parse.rising)]
Bytes = Annotated[int, BeforeValidator(parse.memory)]
Points = Annotated[float, BeforeValidator(parse.percent), Field(ge=0, le=100)]
Percent = Annotated[float, BeforeValidator(parse.score), Field(ge=0, le=100)]


def option(default: Any, help: str, **limits: Any) -> Any:
    return Field(default, description=help, **limits)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
