"""What the terminal shows: progress, warnings and errors on stderr, one line each; tables on stdout."""

from __future__ import annotations

import io
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

import click
import pandas as pd

from tfnet.errors import TfnetError, TfnetWarning

logger = logging.getLogger("tfnet")

_ARGUMENT = re.compile(r"""\b([a-z][a-z_0-9]*)=(True|\[\.\.\.\]|\([^)]*\)|'[^']*'|"[^"]*")?""")


class Failure(click.ClickException):
    """An error on one line."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(_printable(message))
        self.exit_code = exit_code  # type: ignore[misc]


class Program(click.Group):
    """The group of commands, listed in the order of their use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _short_usage_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _short_usage_errors():
            return super().invoke(ctx)


class Command(click.Command):
    """A command that shows the library's log, warnings and errors in the command line's own terms."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(click.Option(["-q", "--quiet"], is_flag=True, help="Show only warnings and errors."))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with self._reporting(ctx.params.pop("quiet")):
                return super().invoke(ctx)
        except TfnetError as error:
            raise Failure(self._reworded(str(error))) from None
        except MemoryError:
            raise Failure("Out of memory. Use fewer genes or samples, or a larger machine.") from None
        except KeyboardInterrupt:
            raise Failure("Interrupted. No file was left half written.", 130) from None
        except BrokenPipeError:
            raise  # click ends quietly when `head` has seen enough
        except OSError as error:
            raise Failure(f"{error.filename or 'Cannot write the output'}: {error.strerror or error}.") from None

    @contextmanager
    def _reporting(self, quiet: bool) -> Iterator[None]:
        stderr = sys.stderr

        def show_warning(message: Warning | str, *_: object, **__: object) -> None:
            click.echo(f"Warning: {_printable(self._reworded(str(message)))}", stderr)

        handler = logging.StreamHandler(stderr)
        handler.addFilter(lambda record: record.funcName != "write_fit")  # AnnData's keys mean nothing here
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("default", TfnetWarning)
            warnings.showwarning = show_warning
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeHandler, handler)
            logger.setLevel(logging.WARNING if quiet else logging.INFO)
            logger.addHandler(handler)
            if quiet:
                stack.enter_context(redirect_stderr(io.StringIO()))  # progress bars
            yield

    def _reworded(self, message: str) -> str:
        """The message with each of the library's arguments spelled as this command's option."""
        flags = {parameter.name: parameter.opts[-1] for parameter in self.params if isinstance(parameter, click.Option)}

        def as_option(match: re.Match[str]) -> str:
            if match[1] not in flags:
                return match[0]
            value = match[2] or "True"
            if value.startswith("("):
                value = value[1:-1].replace(" ", "").upper()
            return flags[match[1]] + ("" if value in ("True", "[...]") else f" {value}")

        message = re.sub(r"leave (replicate|condition|batch|group)= out", r"give --\1 none", message)
        message = re.sub(r"tn\.(HVDM|PTMM)Fit\(\.\.\.\)\.fit\(adata\)", lambda m: f"tfnet {m[1].lower()}", message)
        message = re.sub(r"(C|c)all (?=tn\.pp\.add_prior)", lambda m: "Give " if m[1] == "C" else "", message)
        message = re.sub(r"give tn\.pp\.setup ", "give ", message)
        return _ARGUMENT.sub(as_option, re.sub(r"tn\.pp\.add_prior(\([^)]*\))?", "--prior", message))


@contextmanager
def _short_usage_errors() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "tfnet"
        message = re.sub(r"(extra arguments? \(.*\))$", r"\1. Join a list with commas.", error.format_message())
        raise Failure(f"{message} See '{command} --help'.", 2) from None


def _printable(text: str) -> str:
    """Text on one line, without the control codes that a name in a file could send to the terminal."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def show_table(table: pd.DataFrame, digits: int | None = None) -> None:
    """Aligned columns on a terminal; tab-separated for a pipe or a file."""
    if not sys.stdout.isatty():
        table.to_csv(sys.stdout, sep="\t", index=False, lineterminator="\n", float_format=digits and f"%.{digits}g")
        sys.stdout.flush()
        return
    columns = []
    for name, cells in table.items():
        text = [
            "" if pd.isna(x) else f"{x:.4g}" if isinstance(x, float) else _printable(str(x)) for x in [name, *cells]
        ]
        align, width = str.rjust if cells.dtype.kind in "fiu" else str.ljust, max(map(len, text))
        columns.append([align(cell, width) for cell in text])
    click.echo("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))
