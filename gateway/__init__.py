"""SmartPerfetto Gateway: the trusted side. See docs/architecture.md."""

from pathlib import Path

__version__ = "0.1.0"

_here = Path(__file__).parent
#: Holds examples/, policies/, runtimes/ and sandbox_images/: inside a wheel, beside a checkout's package.
BUNDLED = _here / "bundled" if (_here / "bundled").is_dir() else _here.parent
