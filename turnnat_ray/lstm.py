"""A trained LSTM, run by ONNX Runtime on one thread. NumPy does all else in the small models.

The `onnx` package would add about half to the time of scoring one call, so the model of one node is
written here, by the fields' numbers in onnx.proto.
"""

from collections.abc import Mapping

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.libraries import onnx_session

IR_VERSION, OPSET = 8, 17
FLOAT_TENSOR, INT_ATTRIBUTE = 1, 2
# ONNX has the gates as input, output, forget, cell; PyTorch as input, forget, cell, output.
GATE_ORDER = (0, 3, 1, 2)
INPUTS = ("steps", "hidden", "cell")
OUTPUTS = ("outputs", "last_hidden", "last_cell")

LstmState = tuple[Floats, Floats]


def _varint(value: int) -> bytes:
    *low, high = (value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7))
    return bytes([*(part | 0x80 for part in low), high])


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Encode numbered fields as Protocol Buffers."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _constant(name: str, values: Floats) -> bytes:
    sizes = ((1, size) for size in (1, *values.shape))  # The first counts directions.
    return _message(*sizes, (2, FLOAT_TENSOR), (8, name), (9, values.astype("<f4").tobytes()))


def _variable(name: str) -> bytes:
    return _message((1, name), (2, _message((1, _message((1, FLOAT_TENSOR))))))


def _model(constants: Mapping[str, Floats], hidden_size: int) -> bytes:
    steps, *state = INPUTS
    no_lengths = ""
    node = _message(
        *((1, name) for name in (steps, *constants, no_lengths, *state)),
        *((2, name) for name in OUTPUTS),
        (4, "LSTM"),
        (5, _message((1, "hidden_size"), (3, hidden_size), (20, INT_ATTRIBUTE))),
    )
    graph = _message(
        (1, node),
        (2, "lstm"),
        *((5, _constant(*one)) for one in constants.items()),
        *((11, _variable(name)) for name in INPUTS),
        *((12, _variable(name)) for name in OUTPUTS),
    )
    return _message((1, IR_VERSION), (7, graph), (8, _message((2, OPSET))))


class Lstm:
    """One layer, from weights as PyTorch stores them."""

    def __init__(self, weights: Mapping[str, Floats], key: str) -> None:
        """`key` is their names' pattern, such as `lstm.{}_l0`."""

        def by_gate(name: str) -> Floats:
            gates = np.split(weights[key.format(name)], len(GATE_ORDER))
            return np.concatenate([gates[gate] for gate in GATE_ORDER])

        constants = {name: by_gate(name) for name in ("weight_ih", "weight_hh")}
        constants["bias"] = np.concatenate([by_gate("bias_ih"), by_gate("bias_hh")])
        self._hidden_size = constants["weight_hh"].shape[1]
        self._session = onnx_session(_model(constants, self._hidden_size))

    def __call__(self, steps: Floats, state: LstmState | None = None) -> tuple[Floats, LstmState]:
        """Map [steps, sequences, features] to [steps, sequences, hidden], and the state after."""
        zeros = np.zeros((1, steps.shape[1], self._hidden_size), np.float32)
        inputs = dict(zip(INPUTS, (steps, *(state or (zeros, zeros))), strict=True))
        outputs, hidden, cell = self._session.run(OUTPUTS, inputs)
        return outputs[:, 0], (hidden, cell)
