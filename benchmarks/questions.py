"""Ask a model questions about the Chinook sample database, and check each answer against SQL.

python benchmarks/questions.py CHINOOK.sqlite RESULTS.jsonl [MODEL]

Questions that are in RESULTS already are not asked again.
"""

import json
import re
import sqlite3
import sys
import time
from pathlib import Path

from thinkact import create_agent
from thinkact.tools import calculate, current_time, sql_tools

QUESTIONS = {
    "How many tracks are longer than five minutes?": (
        "SELECT count(*) FROM Track WHERE Milliseconds > 300000"
    ),
    "How many customers live in Brazil?": "SELECT count(*) FROM Customer WHERE Country = 'Brazil'",
    "What is the total of all invoices?": "SELECT sum(Total) FROM Invoice",
    "What is the name of the longest track?": (
        "SELECT Name FROM Track ORDER BY Milliseconds DESC LIMIT 1"
    ),
    "How many albums does Iron Maiden have?": (
        "SELECT count(*) FROM Album JOIN Artist USING (ArtistId) WHERE Name = 'Iron Maiden'"
    ),
    "Which country has the most customers?": (
        "SELECT Country FROM Customer GROUP BY 1 ORDER BY count(*) DESC LIMIT 1"
    ),
    "How many tracks are in the Jazz genre?": (
        "SELECT count(*) FROM Track JOIN Genre g USING (GenreId) WHERE g.Name = 'Jazz'"
    ),
    "What is the last name of the general manager?": (
        "SELECT LastName FROM Employee WHERE Title = 'General Manager'"
    ),
    "How many tracks have no composer?": "SELECT count(*) FROM Track WHERE Composer IS NULL",
    "Which genre has the most tracks?": (
        "SELECT g.Name FROM Track JOIN Genre g USING (GenreId) GROUP BY 1 ORDER BY count(*) DESC"
    ),
}


def states(text: str, expected: object) -> bool:
    if isinstance(expected, int | float):
        numbers = re.findall(r"\d+(?:\.\d+)?", text.replace(",", ""))
        return any(abs(float(each) - expected) < 0.01 for each in numbers)
    return str(expected).lower() in text.lower()


def main(database: str, results: str, model: str = "local") -> None:
    path = Path(results)
    done = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    agent = create_agent(model, [*sql_tools(database), calculate, current_time])
    judge = sqlite3.connect(f"file:{database}?mode=ro", uri=True)
    for question, query in QUESTIONS.items():
        if question in [each["question"] for each in done]:
            continue
        started = time.monotonic()
        messages = agent.invoke({"messages": [("user", question)]})["messages"]
        expected = judge.execute(query).fetchone()[0]
        found = " ".join(each.text for each in messages if each.type == "tool")
        done.append(
            {
                "question": question,
                "expected": expected,
                # A lucky guess does not count: a tool must have returned the value.
                "right": states(messages[-1].text, expected) and states(found, expected),
                "seconds": round(time.monotonic() - started),
                "trace": [
                    [call["args"] for call in getattr(each, "tool_calls", [])] or each.text[:300]
                    for each in messages[1:]
                ],
            }
        )
        with path.open("a") as file:
            print(json.dumps(done[-1]), file=file)
    print(f"{sum(each['right'] for each in done)} of {len(done)} right")


if __name__ == "__main__":
    main(*sys.argv[1:])
