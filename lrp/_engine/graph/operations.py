"""Sort TensorFlow's operations into the families that relevance can pass.

A class covers the operations that it names. A field that is named like one of their attributes gets its value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Node, Primitive, Value

# The family of each TensorFlow operation that has one. Each class below enters the names that it covers.
FAMILIES: dict[str, type["Operation"]] = {}


@dataclass(frozen=True, eq=False)
class Operation(Primitive):
    """An Operation is a TensorFlow operation that `function` runs again. One of no family has no rule."""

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
    """These operations read nothing of their operand but its shape."""


class Elementwise(Operation):
    """These operations make each cell from the same cell of their operands."""


class Identity(
    Elementwise, covers="Identity StopGradient Cast EnsureShape CheckNumerics PreventGradient Snapshot Conj"
):
    """These operations change at most the dtype."""


class Mask(Identity):
    """This identity marks the floats that a layer gets as its mask."""


@dataclass(frozen=True, eq=False)
class Addition(Elementwise, covers="Add AddV2 Sub BiasAdd AddN"):
    """These operations add or subtract their operands."""

    data_format: str = "NHWC"


class Scaling(Elementwise, covers="Mul MulNoNan Neg"):
    """These operations multiply their operands, or negate one."""


class Division(Elementwise, covers="RealDiv Div DivNoNan"):
    """These operations divide their first operand by the second."""


class Curve(
    Elementwise,
    covers="""Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Exp Expm1 Log Log1p Sqrt Rsqrt Square Abs
    Sign Erf Erfc Erfinv Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Reciprocal Inv Pow Maximum Minimum Round
    ClipByValue Rint Floor Ceil FloorDiv FloorMod Mod SquaredDifference Xlogy Xlog1py Xdivy Lgamma Digamma Bucketize
    Greater GreaterEqual Less LessEqual Equal NotEqual LogicalAnd LogicalOr LogicalNot IsFinite IsNan IsInf
    LookupTableFindV2 AsString StringToHashBucketFast StringToHashBucketStrong FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars""",
):
    """These operations are element-wise and not linear, as activations and comparisons are."""


class Move(
    Operation,
    covers="""Transpose Slice MirrorPad Unpack SplitV BroadcastTo GatherNd ReverseV2 ReverseSequence Roll BatchToSpaceND
    DepthToSpace SpaceToDepth ResizeNearestNeighbor MatrixDiagPartV3 TopKV2 Tile DynamicPartition""",
):
    """These operations copy cells without arithmetic, from the operands in `copied`."""

    copied: ClassVar[slice] = slice(1)


class Reshape(Move, covers="Reshape Squeeze ExpandDims"):
    """These moves change the shape, and keep the cells in their order."""


class Index(Move, covers="StridedSlice"):
    """This move is Python's indexing, as in `x[:, 0]`."""


class Padding(Move, covers="Pad SpaceToBatchND ExtractImagePatches ExtractVolumePatches MatrixBandPart MatrixDiagV3"):
    """These moves also fill cells with zeros of their own."""


class Overwrite(Move, covers="PadV2 TensorScatterUpdate"):
    """These moves take some cells from their first operand, and the others from their third."""

    copied = slice(0, 3, 2)


class Split(Move, covers="Split"):
    """This move reads an axis, and then the tensor to cut along it."""

    copied = slice(1, 2)


class Concatenation(Move, covers="ConcatV2"):
    """This move reads the tensors to join, and then the axis."""

    copied = slice(-1)


@dataclass(frozen=True, eq=False)
class Stack(Move, covers="Pack"):
    """This move joins its operands along a new axis."""

    axis: int = 0
    copied = slice(None)


class Selection(Elementwise, Move, covers="Select SelectV2"):
    """A Selection is a `where`: it reads a condition, and takes each cell from one of two other operands."""

    copied = slice(1, 3)


class Fill(Operation):
    """A Fill is a `where` that replaces NaN or infinity by a constant. `kept` is the operand with those gaps."""

    kept: ClassVar[int] = 1


class FillWhereTrue(Fill):
    """This fill has a condition that is true at the gaps, as `is_nan` is."""

    kept = 2


@dataclass(frozen=True, eq=False)
class Lookup(Operation, covers="ResourceGather"):
    """These operations give a vector for each id in the operand `ids`."""

    batch_dims: int = 0
    ids: ClassVar[int] = 1


class Gather(Lookup, Move, covers="GatherV2"):
    """A Gather copies the slices of its first operand that the ids name."""


@dataclass(frozen=True, eq=False)
class OneHot(Lookup, covers="OneHot"):
    """A OneHot turns each id into a vector with a single one."""

    axis: int = -1
    ids = 0


class Bincount(Operation, covers="DenseBincount"):
    """A Bincount counts how often each id occurs."""


class Crossing(Operation):
    """A Crossing hashes the same cell of all its operands into one id."""


@dataclass(frozen=True, eq=False)
class Statistic(Operation, covers="EuclideanNorm"):
    """These operations sum up some axes in one number. They read x, and then those axes."""

    keep_dims: bool = False


class Reduce(Statistic, covers="Mean Sum Max Min"):
    """These statistics are the mean, the sum, the maximum and the minimum."""


@dataclass(frozen=True, eq=False)
class Factors(Operation, covers="Prod Cumprod"):
    """These operations multiply cells along an axis. They read x, and then that axis."""

    keep_dims: bool = False
    exclusive: bool = False
    reverse: bool = False

    def add_instead(self, x: Tensor, axis: Tensor) -> Tensor:
        """Add up the cells that the operation would multiply."""
        if self.type == "Cumprod":
            return tf.cumsum(x, axis, exclusive=self.exclusive, reverse=self.reverse)
        return tf.reduce_sum(x, axis, keepdims=self.keep_dims)


class Bilinear(Operation, covers="MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv3D DepthwiseConv2dNative"):
    """These operations add up products of their two operands."""


@dataclass(frozen=True, eq=False)
class EinsumProduct(Bilinear, covers="Einsum"):
    """This product pairs the axes of its operands as an einsum's `equation` says."""

    equation: str = ""


@dataclass(frozen=True, eq=False)
class SparseProduct(Operation, covers="SparseTensorDenseMatMul"):
    """This product reads the places, the cells and the shape of a sparse matrix, and then a dense one."""

    adjoint_a: bool = False
    adjoint_b: bool = False


class SegmentExtreme(Operation, covers="SegmentMax SegmentMin UnsortedSegmentMax UnsortedSegmentMin"):
    """These operations take the extreme of each segment. They read x, and the segment of each row."""

    @property
    def smallest(self) -> bool:
        return self.type.endswith("Min")


class SegmentProduct(Operation, covers="SegmentProd UnsortedSegmentProd"):
    """These operations multiply the rows of each segment. They read x, and the segment of each row."""


class FixedLinear(
    Operation,
    covers="""Cumsum UnsortedSegmentSum SegmentSum SegmentMean SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN
    SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments""",
):
    """These operations are linear in the operand `cells`, with weights that are built in.

    A rule cannot see those weights, so `signed` says whether some of them may be negative.
    """

    cells: ClassVar[int] = 0

    @property
    def signed(self) -> bool:
        return False


class Scatter(FixedLinear, covers="ScatterNd"):
    """A Scatter reads places, and then the cells to add up at those places."""

    cells = 1


class EdgeSum(FixedLinear):
    """An EdgeSum adds up a message for each edge. It also reads the places and the shape of their sparse matrix."""


@dataclass(frozen=True, eq=False)
class Interpolation(FixedLinear, covers="ResizeBilinear ResizeBicubic ScaleAndTranslate"):
    """These operations resize a picture by weighted sums of nearby pixels."""

    kernel_type: str = "triangle"

    @property
    def signed(self) -> bool:
        return self.type == "ResizeBicubic" or self.kernel_type not in ("triangle", "box", "gaussian")


class Fourier(FixedLinear):
    """A Fourier operation leads from real cells to real cells by way of complex ones.

    Examples are the real part of a transform, and a filter.
    """

    @property
    def signed(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class CombinedSuppression(Operation, covers="CombinedNonMaxSuppression"):
    """This suppression reads boxes and scores, and makes the kept boxes, scores and classes, and their count."""

    clip_boxes: bool = True


IDENTITY = Identity("Identity", lambda x: [x])


def moved(node: Node) -> tuple[Value, ...]:
    """Return the operands that a move copies from. For any other node, return only the first operand."""
    if isinstance(node.op, Move):
        return node.inputs[node.op.copied]
    return node.inputs[:1]


def routing_ids(node: Node) -> tuple[Value, ...]:
    """Return the operands that only say where cells go, as the edges of a graph do."""
    if isinstance(node.op, Gather) and node.inputs[0].live:
        return node.inputs[1:]
    if isinstance(node.op, FixedLinear):
        return tuple(x for place, x in enumerate(node.inputs) if place != node.op.cells)
    if isinstance(node.op, SegmentExtreme | SegmentProduct):
        return node.inputs[1:]
    return ()


def is_rectifier(node: Node) -> bool:
    return node.op.name in ("Relu", "Relu6")
