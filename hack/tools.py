"""Programs that the generators and the tests run, fetched from conda-forge the first time."""

import asyncio
from subprocess import PIPE

from podfit.sandbox.binaries import DEFAULT_VERSION, find_binaries, install

# name: (package, version, program)
TOOLS = {
    "actionlint": ("actionlint", "1.7.12", "actionlint"),
    "helm": ("kubernetes-helm", "4.2.0", "helm"),
    "helm3": ("kubernetes-helm", "3.15.1", "helm"),
    "kubectl": ("kubernetes-client", DEFAULT_VERSION, "kubectl"),
    "prometheus": ("prometheus", "2.34.0", "prometheus"),
}


class ToolError(AssertionError):
    pass


async def tool(name):
    package, version, program = TOOLS[name]
    return await install(f"{package}-{version}", [f"{package}=={version}"]) / program


async def run_tool(name, *arguments, stdin=""):
    """Returns the standard output. A failure raises ToolError with all that was printed."""
    process = await asyncio.create_subprocess_exec(
        await tool(name), *map(str, arguments), stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    output, errors = await process.communicate(stdin.encode())
    if process.returncode:
        raise ToolError(f"{name} exited with {process.returncode}:\n{errors.decode()}{output.decode()}")
    return output.decode()


async def fetch_all():
    await find_binaries()
    for name in TOOLS:
        await tool(name)


if __name__ == "__main__":
    asyncio.run(fetch_all())
