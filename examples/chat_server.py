"""A text policy on any server with OpenAI's chat API, such as vLLM's, Ollama's or llama.cpp's.

Run `pip install openai`, and set OPENAI_BASE_URL (it usually ends in /v1), OPENAI_MODEL and, if
needed, OPENAI_API_KEY. Then:

wayword nav eval examples.chat_server:policy --data R2R --split val_unseen --limit 100 \
    --workers 8 --out chat
"""

import os
import re

from openai import OpenAI

MODEL = os.environ["OPENAI_MODEL"]

# The client retries rate limits, server errors and timeouts twice, which fits within wayword's own
# timeout of 300 s. It insists on a key, which a local server ignores.
client = OpenAI(
    base_url=os.environ["OPENAI_BASE_URL"],
    api_key=os.environ.get("OPENAI_API_KEY") or "none",
    timeout=90,
)

REASONING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)
ANSWER = re.compile(r"answer[^\w-]*(\d+|stop)\b(?!\.\d)", re.IGNORECASE)


def policy(instruction, history, candidates, surroundings):
    """Ask for the number of a move. A reply without one is passed on, and counted as a failure."""
    prompt = [
        f"You are walking through a building. Your instruction: {instruction}",
        "Your moves so far:",
        *(history or ["none"]),
        "Around you:",
        *(f"{bearing}: {caption}" for bearing, caption in surroundings.items()),
        "Your choices:",
        *(f"{number}. {move}" for number, move in enumerate(candidates)),
        'End with "Answer: N" for move number N, or with "Answer: stop" if you have arrived.',
    ]
    messages = [{"role": "user", "content": "\n".join(prompt)}]
    completion = client.chat.completions.create(model=MODEL, messages=messages, temperature=0)
    choice = completion.choices[0]
    # Unfinished reasoning often quotes an answer that the model has not chosen.
    if choice.finish_reason in ("length", "content_filter"):
        raise RuntimeError(f"the reply was cut off, with the finish_reason {choice.finish_reason}")
    reply = REASONING.sub("", choice.message.content or choice.message.refusal or "")
    answers = ANSWER.findall(reply)
    return answers[-1] if answers else reply
