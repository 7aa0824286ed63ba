"""Lists the public interface, in the form in which `stored/release-1/pinned.json` has the first release's."""

import inspect

import click

import sparsebandit as sb
from sparsebandit import cli


def python_interface():
    """The arguments of each public function, class and method."""
    found = {}

    def visit(name, thing):
        if inspect.ismodule(thing):
            for member in getattr(thing, "__all__", ()):
                visit(f"{name}.{member}", getattr(thing, member))
        elif not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
            found[name] = []
        else:
            parameters = inspect.signature(thing).parameters.values()
            found[name] = [[p.name, p.kind.name, p.default is p.empty] for p in parameters]
            if inspect.isclass(thing):
                for member in dir(thing):
                    if not member.startswith("_") and not hasattr(tuple, member):
                        visit(f"{name}.{member}", getattr(thing, member))

    visit("sb", sb)
    return found


def command_interface(command=cli.main, name="sparsebandit"):
    """The flags of each command."""
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    found = {name: sorted(flag for option in options for flag in option.opts + option.secondary_opts)}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for part in command.list_commands(context):
            found |= command_interface(command.get_command(context, part), f"{name} {part}")
    return found
