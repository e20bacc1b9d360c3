"""Name the steps, and measure where each stands in its model."""

from collections import Counter
from collections.abc import Callable, Iterator

from lrp._base.kinds import HAS_KERNELS, WEIGHTED, Kind
from lrp._engine.graph.operations import is_rectifier, moved
from lrp._engine.graph.primitives import LinearLayer, Norm, Pool
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.pooling import Windows
from lrp._engine.plan.plan import PlannedStep, Whole, Window
from lrp._engine.plan.rest import is_restless
from lrp._engine.steps.step import Step

PlannedSteps = dict[Step, PlannedStep]


def outline(steps: list[Step]) -> PlannedSteps:
    """The rows have no rules yet, and do not say what the output is."""
    copying = {step for step in steps if isinstance(step.node.op, LinearLayer) and step.node.op.copies}
    embedding = set(filter(_embeds_patches, steps)) - copying
    depths: dict[Step, int] = {}
    after: set[Step] = set()  # a convolution
    grid: set[Step] = set()  # those too, for as long as there are positions and no recurrence
    for step in steps:
        ways = (depths[s] + (s.kind in HAS_KERNELS and s not in copying) for s in step.sources if s)
        depths[step] = max(ways, default=0)
        convolves = step.kind is Kind.CONV or step in embedding
        has_positions = step.kind is not Kind.RECURRENT and step.node.output.shape.rank > 2
        for found, goes_on in ((after, True), (grid, has_positions)):
            if convolves or (goes_on and not found.isdisjoint(step.sources)):
                found.add(step)
    top = 1 + max((depths[step] for step in grid if step.kind in WEIGHTED), default=0)

    signed = _with_signs_that_count(steps)
    last = _making_output(steps)
    pictures = _from_on(steps, lambda step: step in embedding or _convolves_picture(step))
    patches = _from_on(steps, embedding.__contains__)
    token = _from_on(steps, lambda step: step in patches and _joins_constant(step))
    since = _since_attention(steps)
    transformer = _vision_transformer(steps, patches, since)
    depth = max((depths[step] + 1 for step in steps if step.kind in HAS_KERNELS), default=0)
    model = Whole(depth, is_restless(steps, grid))

    def row(step: Step, name: str) -> PlannedStep:
        return PlannedStep(
            name,
            step.kind,
            step.node.call.layer,
            step.node.call.path,
            depth=depths[step],
            first=step.first,
            branches=len(step.inputs),
            window=_window(step),
            height=min(depths[step] / top, 1) if step in grid else None,
            after_convolution=step in after,
            after_patches=step in patches,
            in_vision_transformer=step in transformer,
            after_class_token=step in token,
            since_attention=since.get(step),
            rectified=step not in signed and step is not steps[-1],
            after_picture=step in pictures,
            reads_input=step.reads_input,
            embeds_patches=step in embedding,
            copies=step in copying,
            makes_output=step in last,
            model=model,
        )

    return dict(zip(steps, map(row, steps, _names(steps)), strict=True))


def _with_signs_that_count(steps: list[Step]) -> set[Step | None]:
    """The steps whose negative outputs no ReLU cuts off."""
    signed: set[Step | None] = set()
    for step in reversed(steps):
        passes = (
            step.trivial or step.kind is Kind.MOVE or (step.kind is Kind.MAX_POOL and "Min" not in step.node.op.name)
        )
        if (step in signed or step is steps[-1]) if passes else not is_rectifier(step.node) or step.absorbed:
            signed.update(step.sources)
    return signed


def _making_output(steps: list[Step]) -> set[Step | None]:
    found: set[Step | None] = set(steps[-1:])
    for step in reversed(steps):
        if step in found and (step.trivial or step.kind in (Kind.MOVE, Kind.SCALE, Kind.SUM, Kind.AVG_POOL)):
            found.update(step.sources)
    return found


def _embeds_patches(step: Step) -> bool:
    if isinstance(step.node.op, LinearLayer) and step.node.op.patches:
        return True
    return step.first and (window := _window(step)) is not None and window.cuts_patches


def _convolves_picture(step: Step) -> bool:
    return step.kind is Kind.CONV and (window := _window(step)) is not None and window.reads_picture


def _from_on(steps: list[Step], begins: Callable[[Step], bool]) -> set[Step]:
    """The steps that pass the test, and all that follows them."""
    found: set[Step] = set()
    for step in steps:
        if not found.isdisjoint(step.sources) or begins(step):
            found.add(step)
    return found


def _vision_transformer(steps: list[Step], patches: set[Step], since: dict[Step, int]) -> set[Step]:
    """The steps whose tokens are all patches and are normalised one by one, if an attention is among them."""
    norms = {step: op.of_tokens for step in steps if isinstance(op := step.node.op, Norm)}
    # The two steps of x · scale − mean · scale stand or fall together.
    other_scales = {step.node.inputs[1] for step, of_tokens in norms.items() if not of_tokens}

    def ends(step: Step) -> bool:
        if step not in patches or patches.isdisjoint(step.sources):
            return False
        convolves = step.kind is Kind.CONV and (window := _window(step)) is not None and max(window.size) > 1
        masks_scores = step.kind is Kind.SUM and since.get(step) == 0
        meets_other_input = not (patches.issuperset(step.sources) or masks_scores)
        is_other_norm = step in norms and step.node.inputs[1] in other_scales
        return meets_other_input or is_other_norm or (convolves and step not in since)

    found = patches - _from_on(steps, ends)
    has_norms = any(step in norms and step.node.output.shape.rank > 2 for step in found)
    return found if has_norms and any(step.kind is Kind.ATTENTION for step in found) else set()


def _joins_constant(step: Step) -> bool:
    return step.node.op.name.startswith("Concat") and len(step.inputs) < len(moved(step.node))


def _since_attention(steps: list[Step]) -> dict[Step, int]:
    since: dict[Step, int] = {}
    for step in steps:
        if step.kind is Kind.ATTENTION:
            since[step] = 0
        elif ways := [since[s] + (s.kind in HAS_KERNELS) for s in step.sources if s and s in since]:
            since[step] = min(ways)
    return since


def _window(step: Step) -> Window | None:
    if isinstance(step.node.op, LinearLayer) and (patches := step.node.op.patches):
        return Window(patches.size, patches.size, patches.lengths, skips_inputs=False)
    map = step.node.op.map if isinstance(step.node.op, LinearLayer | Pool) else None
    windows = map.convolution if isinstance(map, Transposed) else map
    if map is None or not isinstance(windows, Convolution | Windows):
        return None
    shape, strides = step.inputs[0].shape, windows.strides if windows is map else (1,) * len(windows.size)
    return Window(windows.size, strides, tuple(shape[2:] if windows.channels_first else shape[1:-1]), map.skips_inputs)


def _names(steps: list[Step]) -> Iterator[str]:
    """A layer's main step has the layer's path, and its other steps add what they do. Repeats are numbered."""
    shown = Counter(step.node.call for step in steps if not step.trivial)
    ruled = Counter(step.node.call for step in steps if step.default() is not None)
    seen: Counter[str] = Counter()
    for step in steps:
        call = step.node.call
        is_main = shown[call] == 1 or (step.default() is not None and ruled[call] == 1)
        name = call.path if is_main and call.path else f"{call.path}:{step.label}".lstrip(":")
        seen[name] += not step.trivial
        yield name if seen[name] <= 1 else f"{name}#{seen[name]}"
