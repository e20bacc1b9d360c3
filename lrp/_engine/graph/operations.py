"""TensorFlow's operations, in the families that relevance can pass.

A class covers the operations that it names. A field that is named like one of their attributes gets its value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Node, Primitive, Value

FAMILIES: dict[str, type["Operation"]] = {}


@dataclass(frozen=True, eq=False)
class Operation(Primitive):
    """Any operation can be run again. One of no family has no rule."""

    type: str
    function: Callable[..., Sequence[Tensor]]

    def __init_subclass__(cls, covers: str = "") -> None:
        FAMILIES.update(dict.fromkeys(covers.split(), cls))

    @property
    def name(self) -> str:
        return self.type

    def compute(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.function(*tensors)


class ShapeOf(Operation, covers="Shape ShapeN Size Rank ZerosLike OnesLike"):
    """Reads nothing but a shape."""


class Elementwise(Operation):
    """Makes each cell from the same cell of its operands."""


class Identity(
    Elementwise, covers="Identity StopGradient Cast EnsureShape CheckNumerics PreventGradient Snapshot Conj"
):
    """Changes at most the type."""


class Mask(Identity):
    """Marks floats that a layer gets as its mask."""


@dataclass(frozen=True, eq=False)
class Addition(Elementwise, covers="Add AddV2 Sub BiasAdd AddN"):
    data_format: str = "NHWC"


class Scaling(Elementwise, covers="Mul MulNoNan Neg"): ...


class Division(Elementwise, covers="RealDiv Div DivNoNan"): ...


class Curve(
    Elementwise,
    covers="""Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Exp Expm1 Log Log1p Sqrt Rsqrt Square Abs
    Sign Erf Erfc Erfinv Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Reciprocal Inv Pow Maximum Minimum Round
    ClipByValue Rint Floor Ceil FloorDiv FloorMod Mod SquaredDifference Xlogy Xlog1py Xdivy Lgamma Digamma Bucketize
    Greater GreaterEqual Less LessEqual Equal NotEqual LogicalAnd LogicalOr LogicalNot IsFinite IsNan IsInf
    LookupTableFindV2 AsString StringToHashBucketFast StringToHashBucketStrong FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars""",
):
    """Is not linear."""


class Move(
    Operation,
    covers="""Transpose Slice MirrorPad Unpack SplitV BroadcastTo GatherNd ReverseV2 ReverseSequence Roll BatchToSpaceND
    DepthToSpace SpaceToDepth ResizeNearestNeighbor MatrixDiagPartV3 TopKV2 Tile DynamicPartition""",
):
    """Copies cells without arithmetic, from the operands in `copied`."""

    copied: ClassVar[slice] = slice(1)


class Reshape(Move, covers="Reshape Squeeze ExpandDims"): ...


class Index(Move, covers="StridedSlice"): ...


class Padding(Move, covers="Pad SpaceToBatchND ExtractImagePatches ExtractVolumePatches MatrixBandPart MatrixDiagV3"):
    """Also fills cells with zeros of its own."""


class Overwrite(Move, covers="PadV2 TensorScatterUpdate"):
    copied = slice(0, 3, 2)


class Split(Move, covers="Split"):
    copied = slice(1, 2)


class Concatenation(Move, covers="ConcatV2"):
    copied = slice(-1)


@dataclass(frozen=True, eq=False)
class Stack(Move, covers="Pack"):
    axis: int = 0
    copied = slice(None)


class Selection(Elementwise, Move, covers="Select SelectV2"):
    copied = slice(1, 3)


class Fill(Operation):
    """A `where` that puts a constant in place of NaN or infinity. `kept` is the operand that has those gaps."""

    kept: ClassVar[int] = 1


class FillWhereTrue(Fill):
    kept = 2


@dataclass(frozen=True, eq=False)
class Lookup(Operation, covers="ResourceGather"):
    """Gives a vector for each id in the operand `ids`."""

    batch_dims: int = 0
    ids: ClassVar[int] = 1


class Gather(Lookup, Move, covers="GatherV2"): ...


@dataclass(frozen=True, eq=False)
class OneHot(Lookup, covers="OneHot"):
    axis: int = -1
    ids = 0


class Bincount(Operation, covers="DenseBincount"): ...


class Crossing(Operation):
    """Hashes the same cell of all its operands into one id."""


@dataclass(frozen=True, eq=False)
class Statistic(Operation, covers="EuclideanNorm"):
    """Reads x, and the axes to reduce."""

    keep_dims: bool = False


class Reduce(Statistic, covers="Mean Sum Max Min"): ...


@dataclass(frozen=True, eq=False)
class Factors(Operation, covers="Prod Cumprod"):
    """Reads x, and the axis along which to multiply its cells."""

    keep_dims: bool = False
    exclusive: bool = False
    reverse: bool = False

    def add_instead(self, x: Tensor, axis: Tensor) -> Tensor:
        running = self.type == "Cumprod"
        return tf.cumsum(x, axis, self.exclusive, self.reverse) if running else tf.reduce_sum(x, axis, self.keep_dims)


class Bilinear(Operation, covers="MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv3D DepthwiseConv2dNative"):
    """Adds up products of its two operands."""


@dataclass(frozen=True, eq=False)
class Einsum(Bilinear, covers="Einsum"):
    equation: str = ""


@dataclass(frozen=True, eq=False)
class SparseProduct(Operation, covers="SparseTensorDenseMatMul"):
    """Reads the places, the cells and the shape of a sparse matrix, and then a dense one."""

    adjoint_a: bool = False
    adjoint_b: bool = False


class SegmentExtreme(Operation, covers="SegmentMax SegmentMin UnsortedSegmentMax UnsortedSegmentMin"):
    """Reads x, and the segment of each of its rows."""

    @property
    def smallest(self) -> bool:
        return self.type.endswith("Min")


class SegmentProduct(Operation, covers="SegmentProd UnsortedSegmentProd"):
    """Reads x, and the segment of each of its rows."""


class FixedLinear(
    Operation,
    covers="""Cumsum UnsortedSegmentSum SegmentSum SegmentMean SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN
    SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments""",
):
    """Is linear in the operand `cells`, with weights that are built in. A rule cannot see if they are `signed`."""

    cells: ClassVar[int] = 0

    @property
    def signed(self) -> bool:
        return False


class Scatter(FixedLinear, covers="ScatterNd"):
    cells = 1


@dataclass(frozen=True, eq=False)
class Interpolation(FixedLinear, covers="ResizeBilinear ResizeBicubic ScaleAndTranslate"):
    kernel_type: str = "triangle"

    @property
    def signed(self) -> bool:
        return self.type == "ResizeBicubic" or self.kernel_type not in ("triangle", "box", "gaussian")


class Fourier(FixedLinear):
    """From real cells to real cells by way of complex ones, such as the real part of a transform, or a filter."""

    @property
    def signed(self) -> bool:
        return True


IDENTITY = Identity("Identity", lambda x: [x])


def moved(node: Node) -> tuple[Value, ...]:
    """The operands that a move copies from, or else the first."""
    return node.inputs[node.op.copied if isinstance(node.op, Move) else slice(1)]


def routing_ids(node: Node) -> tuple[Value, ...]:
    """The operands that only say where cells go, as the edges of a graph do."""
    if isinstance(node.op, Gather) and node.inputs[0].live:
        return node.inputs[1:]
    if isinstance(node.op, FixedLinear):
        return tuple(x for place, x in enumerate(node.inputs) if place != node.op.cells)
    return node.inputs[1:] if isinstance(node.op, SegmentExtreme | SegmentProduct) else ()


def is_rectifier(node: Node) -> bool:
    return node.op.name in ("Relu", "Relu6")
