"""A Griffe extension for the API reference."""

import re

import griffe


class RolesAsCode(griffe.Extension):
    """Show cross-references such as :func:`tfnet.pp.setup`, which editors understand, as plain code."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = re.sub(r":(?:func|class|meth):`~?", "`", obj.docstring.value)
            obj.docstring.value = re.sub(r"^Example\n-------$", "Examples\n--------", text, flags=re.M)
