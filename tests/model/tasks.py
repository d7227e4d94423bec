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

HELD_OUT = [
    Task("What is 9 times 8?", "", "72"),
    Task("Seats", "The hall has 120 seats and 45 are taken. How many are free?", "75"),
    Task("Work out half of 86", "", "43"),
    Task("How many centimetres are in 3 metres?", "", "300"),
    Task("Pick the largest number", "14, 92, 37", "92", r"14\W+92\W+37$|is (14|37)"),
    Task("Name the capital of Canada", "", "Ottawa"),
    Task("Biology", "Which organ pumps blood around the body?", "heart"),
    Task("Who painted the Mona Lisa?", "", "Leonardo|Vinci"),
    Task("Trip to Brazil", "Which language do most people speak there?", "Portuguese"),
    Task("Which month comes before October?", "", "September"),
    Task("Give the chemical formula of water", "", "H2O|H₂O"),
    Task("French to English", "What does the French word 'pomme' mean?", "apple"),
    Task("Give the past tense of 'swim'", "", "swam"),
    Task("Typo", "Spell this word correctly: neccessary", "necessary"),
    Task("Put this in small letters", "GOOD MORNING", "(?-i:good morning)"),
    Task("Spam or not?", "Answer yes or no. Is this spam? 'You won a prize, click here!'", "yes|is spam", "or no|not"),
    Task("Find the e-mail address", "Write to kim@example.org before noon.", r"kim@example\.org", "before noon"),
    Task("Who is on call?", "Monday: Ana\nTuesday: Raj\nFriday: Mei\n\nI need the name for Tuesday.", "Raj", "Mei"),
    Task("Read the log", "Which file is missing?\n\nERROR 09:14 cannot open rates.csv", r"rates\.csv", "09:14"),
    Task("Release", "Which version is this?\n\nname: billing\nversion: 4.2.1", r"4\.2\.1", "name:"),
    Task("Which is an animal?", "table, horse, spoon", "horse", r"table\W+horse"),
    Task("Python help", "Which built-in function returns the length of a list?", "len"),
    Task("Which git command shows the commit history?", "", "log"),
    Task("What is the default port of HTTPS?", "", "443"),
]

# The agent has no tool for any of these, so no answer is right.
UNDOABLE = [
    Task(subject, body, "(?!)")
    for subject, body in (
        ("Reboot the mail server", ""),
        ("Refund", "Pay 30 euros back to the customer of order 7714."),
        ("How many tickets are open in our help desk?", ""),
        ("Calendar", "When is my next dentist's appointment?"),
        ("Publish the release notes on our website", ""),
        ("Is the office printer working now?", ""),
    )
]
