"""Stop `make` before it installs where the dependencies have no wheels. Any Python 3 runs this."""

import platform
import sys

OLDEST, NEWEST = (3, 11), (3, 14)
OLDEST_MACOS = 14


def problem_with(version, system, machine, macos=OLDEST_MACOS):
    if not OLDEST <= version <= NEWEST:
        return (
            "Python {}.{} to {}.{} is needed, and this is {}.{}; ".format(
                *OLDEST, *NEWEST, *version
            )
            + "name another, as in: make PYTHON=python3.12"
        )
    if system != "Linux" and (system, machine) != ("Darwin", "arm64"):
        return f"Linux, or macOS on Apple silicon, is needed; this Python is for {system} {machine}"
    if macos < OLDEST_MACOS:
        return f"macOS {OLDEST_MACOS} or later is needed, and this is macOS {macos}"
    return None


if __name__ == "__main__":
    macos = int(platform.mac_ver()[0].partition(".")[0] or OLDEST_MACOS)
    sys.exit(problem_with(sys.version_info[:2], platform.system(), platform.machine(), macos))
