from .api import calls_for as calls_for, run_checks as run_checks
from .findings import model_findings as model_findings
from .results import CheckResult as CheckResult, Checks as Checks, Given as Given
