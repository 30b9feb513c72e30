"""Run every benchmark, or those named, each in a process of its own. Markdown goes to standard output."""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def topics() -> list[str]:
    """The modules that run as a program; the others are helpers."""
    modules = sorted(FOLDER.glob("[!_]*.py"))
    return [path.stem for path in modules if 'if __name__ == "__main__"' in path.read_text(encoding="utf-8")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="topic", help=f"any of: {', '.join(topics())}")
    chosen = parser.parse_args().topics or topics()
    if unknown := sorted(set(chosen) - set(topics())):
        parser.error(f"no benchmark called {', '.join(unknown)}; choose from {', '.join(topics())}")
    failed = []
    for topic in chosen:
        print(f"\n# {topic}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{topic}"], cwd=FOLDER.parent).returncode:
            failed.append(topic)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
