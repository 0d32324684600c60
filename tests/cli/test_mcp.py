"""`cudafix mcp`, through the SDK's own client."""

import asyncio
import os

from lab.environments import fingerprint
from lab.user import CUDAFIX
from mcp import Client, StdioServerParameters

OLD_DRIVER = "RuntimeError: The NVIDIA driver on your system is too old (found version 12020).\n"


def test_three_tools_give_reports_and_change_nothing(demo):
    before = fingerprint(demo.prefix)
    (demo.folder / "--yes").write_text(OLD_DRIVER)

    async def talk():
        server = StdioServerParameters(command=CUDAFIX, args=["mcp"], env=dict(os.environ))
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert [tool.annotations.read_only_hint for tool in tools] == [True] * 3

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            assert (await call("check_machine", python=str(demo.prefix)))["machine"]
            for given in ({"text": OLD_DRIVER}, {"path": "--yes"}):
                report = await call("diagnose_log", from_this_machine=False, **given)
                finding = report["findings"][0]
                assert finding["cause"] == "driver-too-old" and finding["fixes"]
            assert (await call("explain_cause", cause="driver-too-old"))["causes"][0]["summary"]
            refusal = await client.call_tool("diagnose_log", {"path": "missing.log"})
            assert refusal.is_error and "missing.log" in refusal.content[0].text

    asyncio.run(talk())
    assert fingerprint(demo.prefix) == before
