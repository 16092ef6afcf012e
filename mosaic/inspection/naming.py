"""What the names of columns suggest: an id, an outcome, or another site's column misspelt."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

OUTCOMES = (
    "outcome|label|target|y",
    "death|died|dead|deceased|mortality|expired?|survived",
    "event|readmi[a-z]+|relapse|recurrence",
    "los|length_of_stay|survival|follow_?up|time_to|disposition|discharged?",
)
HISTORY = "prior|previous|prev|past|history|hx|family|father|mother"
IDENTIFIERS = "id|identifier|mrn|ssn|nhs|accession|uuid|[a-z]*(?:patient|subject|record|stay)id"
PERSONAL = "(?:first|last|sur|full|patient)_?name|e_?mail|phone|telephone|address|postcode"
PATIENT = re.compile(r"(?:patient|subject|person|pat|pt)_?(?:id|no|nr|number)|mrn")
TIMES = "time|duration|follow_?up|futime|survival|(?:os|pfs|dfs)_(?:days|months|years)"
EVENTS = "event|status|death|died|dead"
LEAST_FOR_TYPO = 6
MOST_COMPARED = 200


def words(name: str) -> str:
    """`DeathDate` and `Death date` are both `death_date`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def has_word(name: str, choices: str) -> bool:
    return re.search(rf"(?:^|_)(?:{choices})(?:_|\d|$)", words(name)) is not None


def outcome_rank(name: str) -> int | None:
    """Lower is likelier; None if nothing in the name suggests an outcome."""
    if words(name) in OUTCOMES[0].split("|"):
        return 0
    if has_word(name, HISTORY):
        return None
    # In a longer name, target and y are more often a dose or an axis.
    choices = ("outcome", *OUTCOMES[1:])
    return next((rank for rank, each in enumerate(choices) if has_word(name, each)), None)


def survival_pair(names: Sequence[str]) -> tuple[str, str] | None:
    times = [name for name in names if has_word(name, TIMES)]
    events = [name for name in names if has_word(name, EVENTS) and name not in times]
    return (times[0], events[0]) if len(times) == len(events) == 1 else None


def renamings(headers: Sequence[Sequence[str]], elsewhere: Iterable[str]) -> dict[str, str]:
    """From the sites' headers of one table, each rarer spelling with the commoner one.

    A renaming applies to every file, so a name that occurs `elsewhere` stays.
    """
    folded = [{name.casefold() for name in header} for header in headers]
    spelling = {name.casefold(): name for header in reversed(headers) for name in header}
    counts = Counter(name.casefold() for header in headers for name in header)
    partial = [name for name, count in counts.most_common() if count < len(headers)]
    fixed, renamed = {name.casefold() for name in elsewhere}, dict[str, str]()
    for index, name in enumerate(partial[:MOST_COMPARED]):
        twins = [
            other
            for other in partial[:index]
            if other not in renamed
            and _nearly_equal(name, other)
            and not any(name in header and other in header for header in folded)
        ]
        if len(twins) == 1 and name not in fixed:
            renamed[name] = twins[0]
    return {spelling[name]: spelling[other] for name, other in renamed.items()}


def _nearly_equal(one: str, other: str) -> bool:
    """But for punctuation, one added letter or two swapped: TroponinT is not TroponinI."""
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    short, long = sorted((re.sub(r"[\s_.()\[\]-]", "", name) for name in (one, other)), key=len)
    if short == long or len(short) < LEAST_FOR_TYPO:
        return short == long
    return any(
        short in (long[:i] + long[i + 1 :], long[:i] + long[i : i + 2][::-1] + long[i + 2 :])
        for i in range(len(long))
    )
