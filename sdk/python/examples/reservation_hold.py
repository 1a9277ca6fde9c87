"""Seats are held until they are paid for or their hold expires.

Start `unless serve --pull expire`, and run this file. It fails if a seat ends in the wrong state.
"""

import asyncio
import os
import uuid
from dataclasses import dataclass
from datetime import timedelta

from unless import AsyncUnless, Job


@dataclass
class Hold:
    seat: str


async def main() -> None:
    seats = {"1A": "held", "1B": "held", "1C": "held"}
    reservations = {seat: f"res-{uuid.uuid4()}" for seat in seats}
    url = os.environ.get("UNLESS_SERVER", "http://127.0.0.1:7420")

    async with AsyncUnless(url, token=os.environ.get("UNLESS_TOKEN")) as client:
        expire = client.kind("expire", Hold)

        async def release(job: Job[Hold]) -> None:
            # A job may come twice, so the handler does nothing that a repeat would spoil.
            if job.key in reservations.values():
                seats[job.payload.seat] = "free"
                if list(seats.values()).count("free") == 2:
                    worker.stop()

        async def pay(seat: str) -> None:
            result = await expire.cancel(reservations[seat], reason="paid")
            print(f"paying for {seat}: {result.outcome}")
            if result.outcome == "cancelled":
                seats[seat] = "sold"

        worker = expire.worker(release)
        await expire.schedule(reservations["1A"], Hold("1A"), after=timedelta(seconds=5))
        await pay("1A")
        for seat in ("1B", "1C"):
            await expire.schedule(reservations[seat], Hold(seat), after=timedelta(milliseconds=300))
        async with asyncio.timeout(30):
            await worker.run()
        await pay("1C")

    print(seats)
    if seats != {"1A": "sold", "1B": "free", "1C": "free"}:
        raise SystemExit("a seat ended in the wrong state")


if __name__ == "__main__":
    asyncio.run(main())
