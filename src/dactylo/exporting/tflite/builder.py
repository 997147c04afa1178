"""A builder of TFLite flatbuffers from tensors, operators and subgraphs, and their interpreter."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from dactylo.errors import DactyloError
from dactylo.exporting.quantize import MIN_QUANTIZED_SIZE
from dactylo.native_logs import without_startup_logs

Shape = tuple[int | None, ...]
"""None is a size that is known only when the file runs."""

FLOAT, INT, BOOL = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.bool_)
TYPES = {
    FLOAT: schema.TensorType.FLOAT32,
    np.dtype(np.float16): schema.TensorType.FLOAT16,
    np.dtype(np.int8): schema.TensorType.INT8,
    INT: schema.TensorType.INT32,
    BOOL: schema.TensorType.BOOL,
}
_VERSIONS = {schema.BuiltinOperator.BROADCAST_TO: 2}
"""The oldest version of an operator that interpreters know, where that is not the first."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. A constant has its `data`, and is added to a subgraph when first used there."""

    dtype: np.dtype[Any]
    shape: Shape
    data: np.ndarray | None = None

    def like(self, shape: Shape | None = None) -> "Value":
        """Make a computed tensor with this one's type, and by default its shape."""
        return Value(self.dtype, self.shape if shape is None else shape)


def narrowed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the 32-bit type that replaces `dtype`, as many kernels have no 64-bit version."""
    return {"f": FLOAT, "b": BOOL}.get(dtype.kind, INT)


def constant(values: Any) -> Value:
    data = np.asarray(values)
    if data.dtype.kind == "i":  # an open-ended slice has the largest int64, which must not wrap
        data = np.asarray(data.clip(np.iinfo(INT).min + 1, np.iinfo(INT).max))
    data = data.astype(narrowed(data.dtype))
    return Value(data.dtype, data.shape, data)


def options(kind: str, **fields: Any) -> Any:
    """Make an operator's options. `kind` is their name in the schema, without 'Options'."""
    return getattr(schema, f"{kind}OptionsT")(**fields)


class File:
    """A TFLite file being built. Below fp32, large constants are stored in float16."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.subgraphs: list[Subgraph] = []
        self.codes: dict[int, int] = {}
        self.buffers: dict[bytes, int] = {b"": 0}

    def finish(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> bytes:
        """Serialize the file. Its first subgraph takes `inputs` and returns `outputs`."""
        main = self.subgraphs[0]
        main.connect(list(inputs.values()), list(outputs.values()))
        signature = schema.SignatureDefT(
            main.name_tensors(inputs), main.name_tensors(outputs), SIGNATURE, 0
        )
        placeholder = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
        model = schema.ModelT(
            version=3,
            operatorCodes=[
                schema.OperatorCodeT(min(code, placeholder), None, _VERSIONS.get(code, 1), code)
                for code in self.codes
            ],
            subgraphs=[subgraph.table for subgraph in self.subgraphs],
            description="dactylo",
            buffers=[_AlignedBuffer(data) for data in self.buffers],
            signatureDefs=[signature],
        )
        builder = flatbuffers.Builder(sum(map(len, self.buffers)) + (1 << 20))
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class Subgraph:
    def __init__(self, file: File) -> None:
        self.file, self.number = file, len(file.subgraphs)
        self.table = schema.SubGraphT(tensors=[], operators=[], name=f"graph {self.number}")
        self._indices: dict[Value, int] = {}
        file.subgraphs.append(self)

    def add(
        self, operator: str, inputs: Sequence[Any], out: Value, op_options: Any = None
    ) -> Value:
        """Add an operator that computes `out`. An input is a `Value`, a constant, or None."""
        self.add_many(operator, inputs, [out], op_options)
        return out

    def add_many(
        self, operator: str, inputs: Sequence[Any], outputs: Sequence[Value], op_options: Any = None
    ) -> None:
        """Add an operator with any number of outputs."""
        codes, code = self.file.codes, getattr(schema.BuiltinOperator, operator)
        input_indices = [-1 if each is None else self._index(each) for each in inputs]
        output_indices = [self._index(each) for each in outputs]
        table = schema.OperatorT(codes.setdefault(code, len(codes)), input_indices, output_indices)
        if op_options is not None:
            table.builtinOptions = op_options
            table.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(op_options).__name__[:-1]
            )
        self.table.operators.append(table)

    def connect(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        """Set the subgraph's inputs and outputs."""
        self.table.inputs = [self._index(each) for each in inputs]
        self.table.outputs = [self._index(each) for each in outputs]

    def name_tensors(self, values: Mapping[str, Value]) -> list[Any]:
        """Name tensors, and return their entries for the signature."""
        for name, value in values.items():
            self.table.tensors[self._index(value)].name = name
        return [schema.TensorMapT(name, self._index(value)) for name, value in values.items()]

    def _index(self, given: Any) -> int:
        """Return a tensor's index in this subgraph, adding the tensor if it is new."""
        value = given if isinstance(given, Value) else constant(given)
        if value not in self._indices:
            data = value.data
            if self.file.precision != "fp32" and data is not None and _fits_float16(data):
                half = data.astype(np.float16)
                wide = self.add("DEQUANTIZE", [Value(half.dtype, half.shape, half)], value.like())
                self._indices[value] = self._index(wide)
            else:
                self._indices[value] = len(self.table.tensors)
                self.table.tensors.append(self._tensor(value))
        return self._indices[value]

    def _tensor(self, value: Value) -> Any:
        buffers, data = self.file.buffers, b"" if value.data is None else value.data.tobytes()
        tensor = schema.TensorT(
            [1 if size is None else size for size in value.shape],
            TYPES[value.dtype],
            buffers.setdefault(data, len(buffers)),
            str(len(self.table.tensors)),
            hasRank=True,
        )
        if value.dtype == np.int8:
            tensor.quantization = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
        if None in value.shape:
            tensor.shapeSignature = [-1 if size is None else size for size in value.shape]
        return tensor


def _fits_float16(data: np.ndarray) -> bool:
    """Return whether a constant is worth storing in float16, and is within its range."""
    large = data.dtype == FLOAT and data.size >= MIN_QUANTIZED_SIZE
    return large and bool(np.abs(data).max() <= np.finfo(np.float16).max)


@dataclass(frozen=True)
class _AlignedBuffer:
    """A buffer aligned to 16 bytes, as the kernels assume. The generated class does not align."""

    data: bytes

    def Pack(self, builder: Any) -> Any:  # noqa: N802
        if self.data:
            builder.Prep(16, len(self.data))
            vector = builder.CreateByteVector(self.data)
        schema.BufferStart(builder)
        if self.data:
            schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)


@dataclass(frozen=True)
class Node:
    """An ONNX node's inputs, outputs and attributes, with the subgraph to emit into."""

    graph: Subgraph
    operator: str
    all_inputs: Sequence[Value | None]
    """The inputs, with None for an optional one that is left out."""
    outputs: Sequence[Value]
    attributes: dict[str, Any]

    @property
    def inputs(self) -> list[Value]:
        """The inputs that are present."""
        return [each for each in self.all_inputs if each]

    @property
    def x(self) -> Value:
        """The first input."""
        return self.inputs[0]

    @property
    def out(self) -> Value:
        """The first output."""
        return self.outputs[0]

    def optional_input(self, index: int) -> Value | None:
        return self.all_inputs[index] if index < len(self.all_inputs) else None

    def constant_input(self, index: int, default: Any = None) -> Any:
        """Return an input that must be a constant, as a number or nested lists."""
        if not (value := self.optional_input(index)):
            return default
        self.require(value.data is not None, f"with a computed input {index}")
        return value.data.tolist() if value.data is not None else default

    def axis(self, default: int) -> int:
        """Return the `axis` attribute as a non-negative index."""
        return int(self.attributes.get("axis", default)) % len(self.x.shape)

    def require(self, supported: bool, description: str) -> None:
        """Raise an error for an unsupported form of the operator, which `description` names."""
        if not supported:
            raise DactyloError(f"The TFLite writer has no operator {self.operator} {description}.")

    def emit(
        self, operator: str, *inputs: Any, like: Value | None = None, options: Any = None
    ) -> Value:
        """Add a TFLite operator. Its result has the shape and type of `like`, or else of `out`."""
        return self.graph.add(operator, inputs, (like or self.out).like(), options)

    def reshaped(self, value: Value, shape: Sequence[int]) -> Value:
        like = value.like(tuple(None if size < 0 else size for size in shape))
        return self.emit("RESHAPE", value, integers(shape), like=like)


Translation = Callable[[Node], Value | Sequence[Value]]


def integers(values: Sequence[int]) -> Value:
    """Make a constant integer vector, which has the right type even if it is empty."""
    return constant(np.array(values, np.int64))


SIGNATURE = "serving_default"


def open_tflite(content: bytes) -> Callable[..., dict[str, Any]]:
    """Load a file as a function from named inputs to named outputs, which runs on one thread."""
    with without_startup_logs():
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()
    run: Callable[..., dict[str, Any]] = interpreter.get_signature_runner(SIGNATURE)
    return run
