"""Print the backend and arithmetic time of a lapipe result as JSON: read_record.py RESULT."""

import json
import sys

import h5py


def main() -> None:
    with h5py.File(sys.argv[1], "r") as result:
        record = result["lapipe"].attrs
        backend = record["backend"]
        report = {
            "backend": backend.decode() if isinstance(backend, bytes) else backend,
            "compute_seconds": float(record["compute_seconds"]),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
