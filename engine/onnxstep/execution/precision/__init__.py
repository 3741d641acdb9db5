"""Running a model in other float types than those that it stores."""

from onnxstep.execution.precision.policy import Override, Policy, as_policy

__all__ = ["Override", "Policy", "as_policy"]
