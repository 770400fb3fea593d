"""The verdict of a short job, under and over the true capacity of drawn servers."""

import argparse
import math
from collections import Counter

from hack.bench.virtual_job import ending_of
from hack.mock_server.drawn import draw_server
from hack.mock_server.truth import true_capacity
from hack.mock_server.virtual import Users

REQUESTS_A_USER, FEWEST_REQUESTS = 6, 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=20_000)
    flags = parser.parse_args()
    under, over = Counter[str](), Counter[str]()
    for seed in range(flags.first_seed, flags.first_seed + flags.servers):
        drawn = draw_server(seed)
        capacity = true_capacity(drawn.server, drawn.workload, drawn.limits, requests=1000)
        for users, endings in ((math.floor(0.85 * capacity), under), (math.ceil(1.3 * capacity), over)):
            requests = max(REQUESTS_A_USER * users, FEWEST_REQUESTS)
            endings[ending_of(drawn, Users(users), requests, seed).reason] += 1
    print(f"At 0.85 times the capacity: {dict(under)}\nAt 1.3 times: {dict(over)}")


if __name__ == "__main__":
    main()
