import asyncio

import pytest

from endcap.private_loop import PrivateLoop


def test_it_gives_results_and_errors_inside_a_running_loop():
    async def notebook_cell():
        with PrivateLoop() as loop:
            assert loop.run(asyncio.sleep(0, "done")) == "done"
            with pytest.raises(TimeoutError):
                loop.run(asyncio.wait_for(asyncio.Event().wait(), 0))

    asyncio.run(notebook_cell())
