"""A compiler for ONNX whose faults a test chooses: the part of a node's name before `_` says what it does there."""

import os
import re
import socket
import time
from pathlib import Path

import onnx
import onnxruntime


def load():
    return "1.0"


def refusals_in(log):
    return [{"op": op, "reason": "No", "tensor": name} for op, name in re.findall(r"Refused (\w+) (\S+)", log)]


def ask(model, question, log):
    nodes = onnx.load(model, "protobuf").graph.node
    kinds = {node.name.partition("_")[0] for node in nodes}
    ops = [node.op_type for node in nodes]
    if "STAND_IN_LOG" in os.environ:
        with Path(os.environ["STAND_IN_LOG"]).open("a") as file:
            print(len(nodes), file=file)
    if "STAND_IN_RAISES" in os.environ:
        raise OSError(os.environ["STAND_IN_RAISES"])
    time.sleep(float(os.environ.get("STAND_IN_SECONDS", 0)))
    if os.environ.get("STAND_IN_ABORTS_ON") in ops and len(nodes) >= int(os.environ.get("STAND_IN_FROM_SIZE", 0)):
        os.abort()
    refused = [node for node in nodes if node.op_type in os.environ.get("STAND_IN_REFUSES", "").split()]
    for node in refused:
        os.write(1, f"Refused {node.op_type} {node.output[0]}\n".encode())
    os.write(1, b"Compiling\n")
    if "abort" in kinds or {"first", "second"} <= kinds:
        os.abort()
    if "hang" in kinds:
        time.sleep(3600)
    if "litter" in kinds:
        for folder in (Path.cwd(), Path.home(), Path(os.environ["TMPDIR"])):
            (folder / "dump").write_text("")
    if "call" in kinds:
        socket.create_connection(("127.0.0.1", int(os.environ["STAND_IN_PORT"])))
    if "tell" in kinds:
        return {"error": " ".join(name for name in os.environ if name.startswith(("SHAPEWRIGHT", "AWS"))) or "nothing"}
    cycles = (
        sum(100 if op == os.environ["STAND_IN_SLOW"] else 1 for op in ops) if "STAND_IN_SLOW" in os.environ else None
    )
    factor = 1.5 if os.environ.get("STAND_IN_MISCOMPUTES") in ops else 1

    def run(feeds):
        if os.environ.get("STAND_IN_CANNOT_RUN") in ops:
            os.abort()
        session = onnxruntime.InferenceSession(model)
        return {
            out.name: factor * result
            for out, result in zip(session.get_outputs(), session.run(None, feeds), strict=True)
        }

    if refused:
        return {
            "run": run,
            "partitions": 1,
            "cycles": cycles and cycles - len(refused),
            "refusals": [{"op": n.op_type, "reason": "No", "tensor": n.output[0]} for n in refused],
        }
    return {"partitions": 1, "cycles": cycles, "run": run}
