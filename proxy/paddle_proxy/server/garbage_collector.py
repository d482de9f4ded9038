"""Sets when Python's garbage collector runs, since it stops every request meanwhile."""

import asyncio
import gc

from paddle_proxy.services.replica_state import State

# A few dozen requests hold more than the default of 700 objects, which would then be promoted.
_YOUNG_OBJECTS = 10_000
_ACCOUNTS_UNFROZEN = 1000
_YOUNG_COLLECTION_SECONDS = 5


async def run(state: State) -> None:
    """Exempt the modules and accounts from collection, and keep the garbage of requests from piling up."""
    await state.accounts.informer.synced.wait()
    gc.set_threshold(_YOUNG_OBJECTS)
    while True:
        gc.collect()
        gc.freeze()
        # This is done seldom, because a cycle among frozen objects is never freed.
        enough = len(state.accounts.all) + _ACCOUNTS_UNFROZEN
        while len(state.accounts.all) < enough:
            await asyncio.sleep(_YOUNG_COLLECTION_SECONDS)
            # Refused requests and closed connections leave cycles, which hold their buffers. A quiet proxy
            # would take minutes to reach the threshold.
            gc.collect(generation=1)
