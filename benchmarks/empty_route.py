"""The floor: what Flask and gunicorn cost with nothing to do."""

from flask import Flask

app = Flask(__name__)


@app.post("/")
def nothing() -> str:
    return "{}"
