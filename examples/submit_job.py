"""Submits a model as a job, waits for it, and saves the zip.

python examples/submit_job.py http://localhost:8000 examples/standardize.onnx result.zip
"""

import sys
from pathlib import Path

import httpx


def main(server: str, model: Path, bundle: Path) -> None:
    with httpx.Client(base_url=server, timeout=120) as client:
        with model.open("rb") as file:
            accepted = client.post("/v1/jobs", files={"model": file}, data={"options": '{"strict": true}'})
        if accepted.is_error:
            sys.exit(accepted.json()["detail"])

        job, url = accepted.json(), accepted.headers["Location"]
        while job["state"] in ("queued", "running"):
            job = client.get(url, params={"wait": 60}).raise_for_status().json()
        if job["error"]:
            sys.exit(job["error"]["detail"])

        with client.stream("GET", f"{url}/bundle") as download, bundle.open("wb") as file:
            file.writelines(download.raise_for_status().iter_bytes())
        print(f"Verdict: {job['verdict']}. Wrote {bundle}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
