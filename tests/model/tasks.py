"""Small tasks whose answers code can check. Wording is tried on TUNING; only HELD_OUT is published."""

import re
from typing import NamedTuple


class Task(NamedTuple):
    """An answer is right if it has the pattern `right`. `wrong` catches one that has it only by repeating the task."""

    subject: str
    body: str
    right: str
    wrong: str | None = None

    @property
    def text(self):
        return f"{self.subject}\n\n{self.body}".strip()

    def accepts(self, answer):
        def has(pattern):
            return bool(re.search(rf"(?<!\w)(?:{pattern})(?!\w)", answer, re.IGNORECASE | re.DOTALL))

        return has(self.right) and not (self.wrong and has(self.wrong))


TUNING = [
    Task("What is 17 + 26?", "", "43"),
    Task("Name the capital of Japan", "", "Tokyo"),
    Task("Translate", "Translate the word 'cat' into Spanish.", "gato"),
    Task("Stock", "We had 40 boxes and shipped 15. How many are left?", "25"),
    Task("Give the plural of 'mouse'", "", "mice"),
    Task("Find the city", "Which city is named here?\n\nOur van broke down near Lyon on a wet day.", "Lyon", "wet day"),
    Task("Which planet is closest to the Sun?", "", "Mercury"),
    Task("Convert 3 hours to minutes", "", "180"),
    Task("Shell help", "Which Unix command lists the files in a folder?", "ls"),
    Task("Fix the spelling", "Correct this word: recieve", "receive"),
    Task("Write the opposite of 'heavy'", "", "light"),
    Task("Sort these numbers", "From smallest to largest: 8, 2, 5", r"2\W+5\W+8"),
    Task("Who wrote Hamlet?", "", "Shakespeare"),
    Task("Review", "Is this review positive or negative? 'I love it, it works so well.'", "positive", "negative"),
]

HELD_OUT = [
    Task("What is 12 times 7?", "", "84"),
    Task("Invoice total", "Three chairs cost 20 euros each. What is the total?", "60"),
    Task("Work out 10% of 350", "", "35"),
    Task("How many grams are in 2 kilograms?", "", "2,?000"),
    Task("Write the Roman numeral XIV in digits", "", "14"),
    Task("Chemistry", "Give the chemical symbol for gold.", "Au"),
    Task("Name the largest ocean", "", "Pacific"),
    Task("Travel money", "I fly to Tokyo next week. Which currency will I need?", "yen|JPY"),
    Task("Which day comes after Thursday?", "", "Friday"),
    Task("German to English", "What does the German word 'Hund' mean?", "dog"),
    Task("Identify the language", "Buongiorno, come stai oggi?", "Italian"),
    Task("Fix the grammar", "She have two brothers.", "has two brothers"),
    Task("Put this in capital letters", "quiet please", "(?-i:QUIET PLEASE)"),
    Task("Write this date as YYYY-MM-DD", "5 March 2021", "2021-03-05"),
    Task("Extract the order number", "Hello, my order 58213 arrived with a cracked lid.", "58213", "cracked lid"),
    Task("Look up a price", "item,price\nlamp,31\ndesk,140\nrug,55\n\nWhat does the desk cost?", "140", "rug"),
    Task("Read the config", 'Which port does this use? {"host": "db1", "port": 6432}', "6432", '"host"'),
    Task("Which is not a fruit?", "banana, carrot, cherry", "carrot", r"banana\W+carrot"),
    Task("Which HTTP status code means Not Found?", "", "404"),
    Task("Write a SQL query", "It must return every row of the table customers.", r"select \* from \W?customers"),
]
