"""What every section of the settings is made of."""

import os
import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

HOUR = 3600.0
DAY = 24 * HOUR
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Tenant = Annotated[str, Field(pattern=r"^[\w.@-]{1,100}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]*|[a-z_]+")


def from_environment(name: str) -> str:
    if not os.environ.get(name):
        if not _VARIABLE_NAME.fullmatch(name):  # it may be the secret itself, so it is not shown
            raise ValueError("no environment variable has that name. Give a name, not its value")
        raise ValueError(f"the environment variable {name} is not set")
    return os.environ[name]
