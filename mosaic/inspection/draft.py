"""A proposed study, with the reasons that its file gives."""

from dataclasses import dataclass, field
from pathlib import Path

from mosaic_shared.study.settings import Settings


@dataclass
class Draft:
    data: Path
    settings: Settings
    guessed_outcome: bool = False
    candidates: list[str] = field(default_factory=list)  # other columns that may be the outcome
    reasons: dict[str, str] = field(default_factory=dict)  # for each proposed exclusion
    summaries: dict[str, str] = field(default_factory=dict)  # of each modality
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
