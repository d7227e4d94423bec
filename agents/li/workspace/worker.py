"""li's main turn: summarise the CSV file that a task names or attaches."""

import csv
import io
import re
import unicodedata
from collections import Counter
from decimal import Decimal

from turn import CannotDo, asks_for, hand_in, source, take_turn

NUMBER_LIKE = r"\W*\d+([.,' ]\d{3})*([.,]\d+)?([eE][-+]?\d+)?\W*"


def work(task):
    if not asks_for(task, r"\b(summar|total|sum\b|count|describe|analy[sz])"):
        raise CannotDo('I am a script that can only summarise CSV files. Try "Summarise orders.csv".')
    name, text = source(task, ".csv", ".tsv")
    header, rows = read_table(text)
    lines = [f"# {name}", "", f"{len(rows)} rows.", ""]
    lines += [f"- {column}: {describe([row[index] for row in rows])}" for index, column in enumerate(header)]
    hand_in(task, f"Summarised {name}: {len(rows)} rows, {len(header)} columns.", "summary.md", "\n".join(lines) + "\n")


def read_table(text):
    """The header and rows. The separator is the one that gives the most cells in rows of equal length."""
    text = re.sub(r"(?m)^```.*\n?", "", unicodedata.normalize("NFKC", text))
    try:
        rows = max((split(text, separator) for separator in ",;\t|"), key=lambda rows: shape(rows)[1])
    except csv.Error as error:
        raise CannotDo(f"The file cannot be read as CSV: {error}.") from None
    width = shape(rows)[0]
    # A title above the header fills one cell, however many separators pad it.
    while len(rows) > 1 and width > 1 and (sum(map(bool, rows[0])) < 2 or rows[0][0].startswith("#")):
        del rows[0]
    if len(rows) < 2:
        raise CannotDo("The file needs a header and at least one row.")
    header, *rows = rows
    if len(rows) > 1 and re.fullmatch(r"(?i)(grand )?(total|sum):?", rows[-1][0]):
        del rows[-1]
    for row in rows:
        if any(row[len(header) :]):
            raise CannotDo(f"The row that starts {row[0][:40]!r} has more cells than the header. Quote its separators.")
    named = [index for index, column in enumerate(header) if column]
    return [header[index] for index in named], [[(row + [""] * len(header))[i] for i in named] for row in rows]


def split(text, separator):
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]


def shape(rows):
    """The commonest row length, and how many separators rows of that length hold."""
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (1, 0)
    return width, (width - 1) * count


def describe(cells):
    values = [cell for cell in cells if cell]
    if not values:
        return "empty"
    # 1,234 and 1.234 each mean two things, so neither counts as a number.
    odd = [value for value in values if not re.fullmatch(r"[-+]?\d+([.,]\d\d?)?", value)]
    if not odd:
        numbers = [Decimal(value.replace(",", ".")) for value in values]
        return f"total {sum(numbers)}, from {min(numbers)} to {max(numbers)}"
    if 2 * len(odd) <= len(values) or all(re.fullmatch(NUMBER_LIKE, value) for value in odd):
        return f"not totalled, because {odd[0]!r} is not a number written like 1234.50"
    commonest, count = Counter(values).most_common(1)[0]
    return f"{len(set(values))} different values" + (f", most often {commonest} ({count})" if count > 1 else "")


if __name__ == "__main__":
    take_turn(work)
