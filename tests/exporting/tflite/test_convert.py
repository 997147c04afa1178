"""Each operator in the real interpreter, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from dactylo import DactyloError
from dactylo.exporting.tflite.builder import open_tflite
from dactylo.exporting.tflite.convert import OPERATORS, to_tflite
from dactylo.runtime import Session

RNG = np.random.default_rng(0)
CONSTANTS = {
    "matrix": RNG.normal(size=(4, 600)),
    "vector": RNG.normal(size=4),
    "kernel": RNG.normal(size=(3, 1, 1, 3)),
    "bias": RNG.normal(size=3),
    "half": np.array(0.5),
    "two": np.array(2.0),
    "three": np.array(3.0),
    "i": np.array(1),
    "i0": np.array([0]),
    "i1": np.array([1]),
    "i2": np.array([2]),
    "back": np.array([-1]),
    "ends": np.array([0, -1]),
    "far": np.array([2**63 - 1]),
    "rows": np.array([-1, 4]),
    "pairs": np.array([[0, 2], [0, 1]]),
    "margins": np.array([1, 0, 0, 0, 2, 1]),
}
"""The inputs are x and y, `[n, 3, 4]`, and a case computes z from them."""

P = "p = Greater(x, half) q = Less(y, half)"
N = "n = Shape<end=1>(x)"
PICTURE = "e = Unsqueeze(x, i2)"
CASES = [
    *(
        f"z = {name}(x)"
        for name in ["Abs", "Cos", "Erf", "Exp", "Floor", "Identity", "Neg", "Reciprocal", "Relu"]
    ),
    *(
        f"z = {name}(x)"
        for name in ["Sigmoid", "Sin", "Tanh", "Softmax", "LogSoftmax", "Shape", "Max"]
    ),
    *(f"a = Abs(x) z = {name}" for name in ["Log(a)", "Sqrt(a)", "Pow(a, half)", "Pow(a, three)"]),
    *(f"z = {name}(x, y)" for name in ["Add", "Sub", "Mul", "Div", "Min", "Less", "Greater"]),
    *(
        f"f = Floor(x) g = Floor(y) z = {n}(f, g)"
        for n in ["Equal", "LessOrEqual", "GreaterOrEqual"]
    ),
    *(f"{P} z = {use}" for use in ["And(p, q)", "Or(p, q)", "Not(p)", "Where(p, x, two)"]),
    *(f"z = Reduce{name}(x, ends)" for name in ["Sum", "Mean", "Max", "Min", "L2", "LogSumExp"]),
    *(f"z = Reduce{name}<keepdims=0>(x)" for name in ["Sum", "LogSumExp"]),
    "z = Sub(x, vector)",
    "m = ReduceMean(x, back) z = Sub(x, m)",
    "z = Pow(x, two)",
    "z = Max(x, y, half)",
    "z = Clip(x, half, two)",
    'z = Clip(x, "", half)',
    "s = Sqrt(x) z = IsNaN(s)",
    "z = Cast<to=7>(x)",
    f"{P} z = Cast<to=1>(p)",
    "z = CumSum(x, i)",
    "z = CumSum<reverse=1, exclusive=1>(x, i)",
    "z = ArgMax<axis=1>(x)",
    "f = Floor(x) z = ArgMax<axis=-1, keepdims=0>(f)",
    "z, w = TopK(x, i2)",
    "w, z = TopK(x, i2)",
    "z = Concat<axis=-2>(x, y)",
    "c = Constant<value=float {2}>() z = Mul(x, c)",
    "s = Shape(x) z = ConstantOfShape<value=float[1] {7}>(s)",
    "s = Shape(x) z = Expand(vector, s)",
    "z = Expand(x, i1)",
    "z = Gather<axis=2>(x, ends)",
    "z = GatherND(x, pairs)",
    "z = Pad(x, margins, two)",
    f"{N} m = Squeeze(n) z = Range(i, m, i)",
    "z = Reshape(x, rows)",
    f"{N} s = Concat<axis=0>(back, n) z = Reshape(x, s)",
    "z = Slice(x, i1, far, back, i2)",
    f"{N} m = Sub(n, i1) z = Slice(x, i0, m, i0)",
    "w, z = Split<axis=2, num_outputs=2>(x)",
    "u = Unsqueeze(x, ends) z = Squeeze(u, i0)",
    "z = Transpose<perm=[2, 0, 1]>(x)",
    "z = MatMul(x, matrix)",
    "t = Transpose<perm=[0, 2, 1]>(y) z = MatMul(x, t)",
    "r = Reshape(x, rows) z = Gemm<transA=1>(r, r, vector)",
    f"{PICTURE} z = Conv<group=3, pads=[0, 1, 0, 1]>(e, kernel, bias)",
    "z = LayerNormalization<epsilon=0.1>(x, vector, vector)",
    """on = Less(half, two) z = Loop("", on, x) <body = step (int64 k, bool c, float[n, 3, 4] a)
        => (bool d, float[n, 3, 4] b) {
        s = Abs(y) b = Add(a, s) m = ReduceMean<keepdims=0>(b) d = Less(m, three) }>""",
]


def graph(case):
    header = '<ir_version: 10, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(
        f"{header} g (float[n, 3, 4] x, float[n, 3, 4] y) => (z) {{ {case} }}"
    )
    for name, values in CONSTANTS.items():
        stored = values.astype(np.float32) if values.dtype.kind == "f" else values
        model.graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    # An exporter states the ranks that inference cannot find.
    if not (declared := model.graph.output[0].type.tensor_type).HasField("shape"):
        example = dict.fromkeys("xy", np.ones((2, 3, 4), np.float32))
        for _ in Session(model.SerializeToString()).run(None, example)[0].shape:
            declared.shape.dim.add()
    return model.SerializeToString()


@pytest.mark.parametrize("case", CASES)
def test_an_operator_computes_what_onnx_runtime_does(case):
    session, run = Session(graph(case)), open_tflite(to_tflite(graph(case)))
    for length in 5, 1:
        x, y = np.random.default_rng(length).normal(0, 2, (2, length, 3, 4)).astype(np.float32)
        (expected,) = session.run(None, {"x": x, "y": y})
        actual = run(x=x, y=y)["z"]
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-5)


def test_every_operator_has_a_case():
    tested = {
        node.op_type for case in CASES for node in onnx.load_from_string(graph(case)).graph.node
    }
    assert tested == {*OPERATORS, "Loop"}


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("a = Acos(x) z = Softplus(a)", "no operator Acos, Softplus"),
        ("u = Unsqueeze(x, ends) z = Mul(u, vector)", "Mul that broadcasts over five axes"),
        ("z = Softmax<axis=0>(x)", "no operator Softmax but over the last axis"),
        (f"{PICTURE} z = Conv<group=3>(e, kernel)", "no operator Conv but"),
    ],
)
def test_an_operator_that_cannot_be_written_is_named(case, cause):
    with pytest.raises(DactyloError, match=cause):
        to_tflite(graph(case))


def test_float16_halves_the_weights_and_every_buffer_is_aligned():
    full, half = (to_tflite(graph("z = MatMul(x, matrix)"), p) for p in ("fp32", "fp16"))
    assert len(full) - len(half) > 4 * 600 * 2 - 300
    x = np.ones((2, 3, 4), np.float32)
    exact, rounded = (open_tflite(each)(x=x, y=x)["z"] for each in (full, half))
    np.testing.assert_allclose(rounded, exact, atol=0.01)
    start = np.frombuffer(half, np.uint8).ctypes.data
    buffers = schema.ModelT.InitFromPackedBuf(half, 0).buffers[1:]
    assert {(each.data.ctypes.data - start) % 16 for each in buffers} == {0}


def test_int8_quarters_the_weights_with_the_one_scale_that_old_runtimes_read():
    full, small = (to_tflite(graph("z = MatMul(x, matrix)"), p) for p in ("fp32", "int8"))
    x = RNG.normal(size=(2, 3, 4)).astype(np.float32)
    x[0] *= 1000  # each step is rounded on its own scale
    exact, rounded = (open_tflite(each)(x=x, y=x)["z"] for each in (full, small))
    np.testing.assert_array_less(np.abs(rounded - exact).max(-1), 0.02 * np.abs(exact).max(-1))
    tensors = schema.ModelT.InitFromPackedBuf(small, 0).subgraphs[0].tensors
    (weights,) = (each for each in tensors if each.type == schema.TensorType.INT8)
    assert (list(weights.shape), len(weights.quantization.scale)) == ([600, 4], 1)
