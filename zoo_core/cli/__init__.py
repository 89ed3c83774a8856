"""The `zoo` command. Each command imports what it needs when it runs, so that `zoo --help` is instant."""

import atexit
import gc
import signal
from typing import Any

import click

from zoo_core.cli.browse import diff, info, list_
from zoo_core.cli.data import data
from zoo_core.cli.plugin import plugin
from zoo_core.cli.runs import eval_, export, predict, resume, run, update
from zoo_core.cli.studies import ablate, report, sweep, tune
from zoo_core.interfaces.errors import Stopped, ZooError
from zoo_core.reporting.text import harmless
from zoo_core.system.memory import is_out_of_memory, keep_freed_memory


class Zoo(click.Group):
    """Turns a user's mistake into one message and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        before = signal.signal(signal.SIGTERM, _stop)
        try:
            return super().invoke(ctx)
        except Stopped as stop:
            click.echo(harmless(stop.hint) or "Stopped.", err=True)
            ctx.exit(128 + stop.signal)
        except ZooError as error:
            raise click.ClickException(harmless(str(error))) from error
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(
                "Out of memory. Give fewer inputs at a time, or use a device with more."
            ) from error
        except OSError as error:
            if isinstance(error, BrokenPipeError) or not error.strerror:
                raise
            where = f"{harmless(str(error.filename))}: " if error.filename else ""
            raise click.ClickException(
                f"{where}{error.strerror}. Check the path, its rights and the free space."
            ) from error
        finally:
            signal.signal(signal.SIGTERM, before)


def _stop(number: int, frame: object) -> None:
    raise Stopped(number)


@click.group(
    cls=Zoo,
    commands=[
        list_,
        info,
        run,
        resume,
        eval_,
        predict,
        update,
        export,
        data,
        sweep,
        ablate,
        tune,
        report,
        diff,
        plugin,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="gzsl-zoo")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Generalised zero-shot learning: swappable parts, one fair protocol, one runner.

    Start with `zoo list`, then: zoo run METHOD --dataset shapes
    """
    if ctx.invoked_subcommand not in ("list", "info", "data", "report", "diff"):
        keep_freed_memory()
    gc.set_threshold(50_000)  # looking for cycles after each 700 new objects slows imports by a tenth
    atexit.register(gc.freeze)  # else Python spends half a second collecting torch's objects as it exits
