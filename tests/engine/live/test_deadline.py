import asyncio
import time

import pytest
import uvloop

from endcap.live.deadline import within


def test_work_that_never_ends_is_given_up():
    with pytest.raises(TimeoutError):
        uvloop.run(within(0.02, asyncio.Event().wait()))


def test_work_is_not_late_because_the_loop_was_busy():
    async def three_turns():
        for _ in range(3):
            asyncio.get_running_loop().call_soon(time.sleep, 0.05)
            await asyncio.sleep(0)
        return "done"

    assert uvloop.run(within(0.02, three_turns())) == "done"
