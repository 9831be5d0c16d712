"""The types of the public arguments."""

from typing import Literal, TypeAlias, get_args

Expect: TypeAlias = Literal["positive", "negative"]
CovType: TypeAlias = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "CR0", "CR2"]
COV_TYPES = get_args(CovType)
#: What the chance of being censored may depend on: time alone, or the confounds too.
Censoring: TypeAlias = Literal["km", "confounds"]
