"""Runs some of the checks, since starting onnxruntime for each small model would be slow."""

from unittest.mock import patch

import onnxstep
from onnxstep.checks import api


def checked(model, inputs=None, **options):
    quick = {name: x for name, x in api.CHECKS.items() if name not in ("runtime", "float16")}
    with patch.object(api, "CHECKS", quick):
        return onnxstep.check(model, inputs, **options)


def faults(found):
    """Return the status and the first node of each check that has something to say."""
    said = (each for each in found.checks if each.status in ("failed", "warning"))
    return {each.name: (each.status, *each.nodes[:1]) for each in said}
