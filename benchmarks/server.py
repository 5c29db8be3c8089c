"""Eight clients search one server on loopback at once, and every answer is checked against a lone client's.

python benchmarks/server.py INDEX FOLDER_OF_QUERIES
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import httpx

CLIENTS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("index")
    parser.add_argument("queries", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    queries = [file.read_bytes() for file in sorted(options.queries.iterdir())]
    command = [sys.executable, "-m", "vocable", "serve", "--index", options.index, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline()
            address = re.search(r"http://\S+", line) or sys.exit(line)
            with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:

                def ask(query: bytes) -> tuple[float, bytes]:
                    start = time.perf_counter()
                    response = client.post("api/search?top=100&min_score=0", content=query).raise_for_status()
                    return time.perf_counter() - start, response.content

                waits, alone = zip(*map(ask, queries), strict=True)
                print(f"one client: {1000 * statistics.median(waits):.0f} ms a search at the median")
                deadline = time.monotonic() + options.seconds

                def keep_asking(first: int) -> list[tuple[float, bool]]:
                    answers = []
                    for query, expected in islice(cycle(zip(queries, alone, strict=True)), 7 * first, None):
                        if time.monotonic() > deadline:
                            break
                        wait, answer = ask(query)
                        answers.append((wait, answer == expected))
                    return answers

                with ThreadPoolExecutor(CLIENTS) as pool:
                    waits, same = zip(*(x for own in pool.map(keep_asking, range(CLIENTS)) for x in own), strict=True)
        finally:
            server.terminate()
    print(f"{CLIENTS} clients: {len(same)} searches, {same.count(False)} with other hits than one client got")
    print(f"{len(same) / options.seconds:.0f} a second, {1000 * statistics.median(waits):.0f} ms at the median")
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
