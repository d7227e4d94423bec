"""harvey's main turn: proofread the text that a task names or attaches."""

import re

from turn import CannotDo, asks_for, hand_in, source, take_turn

LONG_SENTENCE = 35


def work(task):
    if not asks_for(task, r"\b(proof|review|check)"):
        raise CannotDo('I am a script that can only proofread text files. Try "Proofread announcement.md".')
    name, text = source(task, ".md", ".txt")
    remarks = [f"- Line {line}: {remark}" for line, remark in sorted(find_faults(text))]
    review = "\n".join([f"# {name}", "", *(remarks or ["I found none of the faults that I look for."])]) + "\n"
    summary = f"Checked {name} for doubled words, TODOs and long sentences; found {len(remarks)}."
    hand_in(task, summary, "review.md", review)


def find_faults(text):
    line = 1
    for paragraph in text.split("\n\n"):
        for position, remark in faults_in(paragraph):
            yield line + paragraph.count("\n", 0, position), remark
        line += paragraph.count("\n") + 2


def faults_in(paragraph):
    for found in re.finditer(r"\b([^\W\d]+)\s+\1\b", paragraph, re.IGNORECASE):
        yield found.start(), f'"{found[1]}" is doubled.'
    for found in re.finditer(r"\b(TODO|FIXME|TBD)\b", paragraph):
        yield found.start(), f"a {found[1]} is left in."
    for found in re.finditer(r"[^\s.!?][^.!?]*", paragraph):
        if (words := len(found[0].split())) > LONG_SENTENCE:
            yield found.start(), f"a sentence runs to {words} words."


if __name__ == "__main__":
    take_turn(work)
