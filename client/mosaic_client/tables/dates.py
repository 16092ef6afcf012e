"""Dates and date-times as fractional days since 1970."""

from typing import Literal

import polars as pl

Order = Literal["dmy", "mdy"] | None

MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:letters]: str(number)
    for number, name in enumerate(MONTHS.split(), 1)
    for letters in (3, 4, 9)
}
PARTS = (
    r"^(?<a>[0-9]{1,4}|[a-z]{3,9})[-/., ]*(?<b>[0-9]{1,2}|[a-z]{3,9})[-/., ]*(?<c>[0-9]{1,4})"
    r"(?:[t ,:]+(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)? ?"
    r"(?:z|utc|gmt|(?<sign>[+-])(?<zone_hour>[01][0-9]):?(?<zone_minute>[0-5][0-9])?)?)?$"
)
# Without this, PARTS would also cut up a number such as 20240.5.
SHAPE = r"^(?:\d+[-/.] ?\d+[-/.] ?\d|\d*[-/., ]*[a-z]{3})"

NO_DATE = (
    "this cell is not a whole, valid date. Write it as 2024-01-31, empty the cell, or turn the "
    "column into numbers, such as an age or days"
)
NO_CENTURY = "this date has no four-digit year, so its century is unknown. Write it as 2024-01-31"
NO_ORDER = (
    "this date is ambiguous, as the day or the month may come first. "
    "Set reading.dates=dmy or reading.dates=mdy, or write it as 2024-01-31"
)
OTHER_ORDER = (
    "this date has its day and month in another order than reading.dates or the column's other "
    "cells. Write every date as 2024-01-31"
)


def parse(cells: pl.Series, order: Order) -> tuple[pl.Series, tuple[int, str] | None]:
    """Give the days, with null for any other cell, and the first such cell's index and fault."""
    levels = cells.drop_nulls().unique()
    text = levels.str.to_lowercase().str.replace_all(r"\s+", " ")
    parts = text.set(~text.str.contains(SHAPE), None).str.extract_groups(PARTS).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).replace(MONTH_NUMBERS).cast(pl.Int32, strict=False)

    def four_digits(name: str) -> pl.Expr:
        return pl.col(name).str.contains(r"^\d{4}$")

    def named(name: str) -> pl.Expr:
        return pl.col(name).is_in(list(MONTH_NUMBERS))

    def date(year: str, month: str, day: str) -> pl.Expr:
        spelled = pl.format("{}-{}-{}", number(year), number(month), number(day))
        days = spelled.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32)
        return pl.when(four_digits(year) & ~named(day)).then(days)

    def clock(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    twelve_hour = clock("hour") % 12 + 12 * (half == "pm")
    hour = pl.when(half.is_null()).then(clock("hour")).otherwise(twelve_hour)
    zone = clock("zone_hour") * 60 + clock("zone_minute")
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    dmy, mdy = date("c", "b", "a"), date("c", "a", "b")
    found = parts.select(
        sure=pl.coalesce(
            date("a", "b", "c"),
            pl.when(named("a") | named("b") | (dmy == mdy)).then(pl.coalesce(dmy, mdy)),
        ),
        dmy=dmy,
        mdy=mdy,
        time=((hour * 60 + clock("minute") - zone) * 60 + clock("second")) / 86_400,
        short=~four_digits("a") & ~four_digits("c"),
    )
    open_dates = found.filter(pl.col("sure").is_null())
    day_first, month_first = open_dates["dmy"].count(), open_dates["mdy"].count()
    only_day_first = (open_dates["dmy"].is_not_null() & open_dates["mdy"].is_null()).any()
    if order is None and (day_first != month_first or only_day_first):
        order = "dmy" if day_first >= month_first else "mdy"
    days = found["sure"] if order is None else found["sure"].fill_null(found[order])
    values = cells.replace_strict(levels, days + found["time"], return_dtype=pl.Float64)

    for index in (cells.is_not_null() & values.is_null()).arg_true().head(1):
        level = found.filter(levels == cells[index]).row(0, named=True)
        if level["dmy"] is not None or level["mdy"] is not None:
            return values, (index, NO_ORDER if order is None else OTHER_ORDER)
        return values, (index, NO_CENTURY if level["short"] else NO_DATE)
    return values, None
