"""Prints each call's route. Usage: websocket_subscriber.py [ws://127.0.0.1:8765]"""

import json
import os
import sys

from websockets.sync.client import connect

address = sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:8765"
token = os.environ.get("EARMARK_TOKEN")
headers = {"Authorization": f"Bearer {token}"} if token else {}

# The daemon first repeats the decisions of the calls that are open, so a late start misses none of those.
with connect(f"{address}/v1/events?types=decision", additional_headers=headers) as events:
    for message in events:
        decision = json.loads(message)
        print(decision["stream"], decision["language"], decision["route"], flush=True)
