"""This module names the steps, and measures where each stands in its model, which is what selectors ask about.

Throughout, `steps` are in the order in which the model ran them. Among a step's sources, None stands for an input of
the model.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from lrp._base.kinds import HAS_KERNELS, WEIGHTED, Kind
from lrp._engine.graph.operations import is_rectifier, moved
from lrp._engine.graph.primitives import LinearLayer, Norm, Pool
from lrp._engine.linear.convolution import Convolution, Transposed
from lrp._engine.linear.pooling import Windows
from lrp._engine.plan.plan import PlannedStep, Whole, Window
from lrp._engine.plan.resting_units import is_restless
from lrp._engine.steps.step import Step

# Each step with its row in the plan.
PlannedSteps = dict[Step, PlannedStep]


def outline(steps: list[Step]) -> PlannedSteps:
    """Describe each step in a row. The rows have no rules yet, and do not say what the output is."""
    copying = {step for step in steps if isinstance(step.node.op, LinearLayer) and step.node.op.copies}
    embedding = {step for step in steps if _embeds_patches(step)} - copying
    convolutions = {step for step in steps if step.kind is Kind.CONV} | embedding

    depths = _depths(steps, copying)
    grid = _grid(steps, convolutions)
    depth_of_grid = 1 + max((depths[step] for step in grid if step.kind in WEIGHTED), default=0)
    depth_of_model = max((depths[step] + 1 for step in steps if step.kind in HAS_KERNELS), default=0)
    model = Whole(depth=depth_of_model, is_restless=is_restless(steps, grid))

    after_convolution = _at_or_after(steps, lambda step: step in convolutions)
    after_picture = _at_or_after(steps, lambda step: step in embedding or _convolves_picture(step))
    after_patches = _at_or_after(steps, lambda step: step in embedding)
    after_class_token = _at_or_after(steps, lambda step: step in after_patches and _joins_constant(step))
    since_attention = _since_attention(steps)
    vision_transformer = _vision_transformer(steps, after_patches, since_attention)
    unrectified = _unrectified(steps)
    making_output = _making_output(steps)

    rows = {}
    for step, name in zip(steps, _names(steps), strict=True):
        rows[step] = PlannedStep(
            name=name,
            kind=step.kind,
            layer=step.node.call.layer,
            path=step.node.call.path,
            depth=depths[step],
            first=step.first,
            branches=len(step.inputs),
            window=_window(step),
            height=min(depths[step] / depth_of_grid, 1) if step in grid else None,
            after_convolution=step in after_convolution,
            after_patches=step in after_patches,
            in_vision_transformer=step in vision_transformer,
            after_class_token=step in after_class_token,
            since_attention=since_attention.get(step),
            rectified=step not in unrectified,
            after_picture=step in after_picture,
            reads_input=step.reads_input,
            embeds_patches=step in embedding,
            copies=step in copying,
            makes_output=step in making_output,
            model=model,
        )
    return rows


def _depths(steps: list[Step], copying: set[Step]) -> dict[Step, int]:
    """Count the steps with kernels before each step, on the longest way from an input. One that only copies is none."""
    depths: dict[Step, int] = {}

    def depth_after(source: Step | None) -> int:
        if source is None:
            return 0
        if source.kind in HAS_KERNELS and source not in copying:
            return depths[source] + 1
        return depths[source]

    for step in steps:
        depths[step] = max(map(depth_after, step.sources), default=0)
    return depths


def _grid(steps: list[Step], convolutions: set[Step]) -> set[Step]:
    """Return the convolutions and the steps after them, for as long as there are positions and no recurrence."""
    grid: set[Step] = set()
    for step in steps:
        keeps_positions = step.kind is not Kind.RECURRENT and step.node.output.shape.rank > 2
        if step in convolutions or (keeps_positions and not grid.isdisjoint(step.sources)):
            grid.add(step)
    return grid


def _at_or_after(steps: list[Step], test: Callable[[Step], bool]) -> set[Step]:
    """Return the steps that pass the test, and all that follows them."""
    found: set[Step] = set()
    for step in steps:
        if not found.isdisjoint(step.sources) or test(step):
            found.add(step)
    return found


def _unrectified(steps: list[Step]) -> set[Step | None]:
    """Return the steps whose negative outputs count, because no ReLU cuts them off."""
    unrectified: set[Step | None] = {steps[-1]} if steps else set()
    for step in reversed(steps):
        takes_maximum = step.kind is Kind.MAX_POOL and "Min" not in step.node.op.name
        if step.trivial or step.kind is Kind.MOVE or takes_maximum:
            # A ReLU after such a step does what one before it would.
            reads_negative_inputs = step in unrectified
        else:
            reads_negative_inputs = not is_rectifier(step.node) or bool(step.absorbed)
        if reads_negative_inputs:
            unrectified.update(step.sources)
    return unrectified


def _making_output(steps: list[Step]) -> set[Step | None]:
    """Return the steps that have no activation or kernels between them and the output."""
    found: set[Step | None] = {steps[-1]} if steps else set()
    for step in reversed(steps):
        if step in found and (step.trivial or step.kind in (Kind.MOVE, Kind.SCALE, Kind.SUM, Kind.AVG_POOL)):
            found.update(step.sources)
    return found


def _embeds_patches(step: Step) -> bool:
    """Tell whether the step reads a list of patches, or is a first convolution that cuts them out itself."""
    if isinstance(step.node.op, LinearLayer) and step.node.op.patches:
        return True
    if not step.first:
        return False
    window = _window(step)
    return window is not None and window.cuts_patches


def _convolves_picture(step: Step) -> bool:
    if step.kind is not Kind.CONV:
        return False
    window = _window(step)
    return window is not None and window.reads_picture


def _convolves_neighbours(step: Step) -> bool:
    """Tell whether the step is a convolution that reads more than one position at once."""
    if step.kind is not Kind.CONV:
        return False
    window = _window(step)
    return window is not None and max(window.size) > 1


def _vision_transformer(steps: list[Step], after_patches: set[Step], since_attention: dict[Step, int]) -> set[Step]:
    """Return the steps whose tokens are all patches and are normalised one by one, if an attention is among them."""
    norms: set[Step] = set()
    # A norm that is not of tokens is known by its scale, so that both steps of x · scale − mean · scale count alike.
    scales_of_other_norms = set()
    for step in steps:
        if isinstance(step.node.op, Norm):
            norms.add(step)
            if not step.node.op.of_tokens:
                scales_of_other_norms.add(step.node.inputs[1])

    def ends_transformer(step: Step) -> bool:
        if step not in after_patches or after_patches.isdisjoint(step.sources):
            return False
        masks_scores = step.kind is Kind.SUM and since_attention.get(step) == 0
        meets_other_input = not after_patches.issuperset(step.sources) and not masks_scores
        is_other_norm = step in norms and step.node.inputs[1] in scales_of_other_norms
        convolves_before_attention = _convolves_neighbours(step) and step not in since_attention
        return meets_other_input or is_other_norm or convolves_before_attention

    transformer = after_patches - _at_or_after(steps, ends_transformer)
    has_norms = any(step in norms and step.node.output.shape.rank > 2 for step in transformer)
    has_attention = any(step.kind is Kind.ATTENTION for step in transformer)
    return transformer if has_norms and has_attention else set()


def _joins_constant(step: Step) -> bool:
    """Tell whether the step concatenates a constant to its inputs, as is done with a class token."""
    return step.node.op.name.startswith("Concat") and len(step.inputs) < len(moved(step.node))


def _since_attention(steps: list[Step]) -> dict[Step, int]:
    """Count the fewest steps with kernels between an attention and each step that comes after one."""
    counts: dict[Step, int] = {}

    def count_after(source: Step) -> int:
        return counts[source] + 1 if source.kind in HAS_KERNELS else counts[source]

    for step in steps:
        counted_sources = [source for source in step.sources if source is not None and source in counts]
        if step.kind is Kind.ATTENTION:
            counts[step] = 0
        elif counted_sources:
            counts[step] = min(map(count_after, counted_sources))
    return counts


def _window(step: Step) -> Window | None:
    """Return the window of a convolution, a pool or an embedding of patches, and None for any other step."""
    op = step.node.op
    if isinstance(op, LinearLayer) and op.patches:
        return Window(size=op.patches.size, strides=op.patches.size, lengths=op.patches.lengths, skips_inputs=False)
    if not isinstance(op, LinearLayer | Pool):
        return None

    sliding = op.map.convolution if isinstance(op.map, Transposed) else op.map
    if not isinstance(sliding, Convolution | Windows):
        return None
    # The strides of a transposed convolution are over its output. It reads every position of its input.
    strides = (1,) * len(sliding.size) if isinstance(op.map, Transposed) else sliding.strides
    shape = step.inputs[0].shape
    lengths = shape[2:] if sliding.channels_first else shape[1:-1]
    return Window(size=sliding.size, strides=strides, lengths=tuple(lengths), skips_inputs=op.map.skips_inputs)


def _names(steps: list[Step]) -> Iterator[str]:
    """Yield a name for each step.

    A layer's main step has the layer's path, and its other steps add what they do. Repeats are numbered. The main step
    is the layer's only one that a plan lists, or its only one that takes a rule.
    """
    listed_steps = Counter(step.node.call for step in steps if not step.trivial)
    steps_with_rule = Counter(step.node.call for step in steps if step.default() is not None)
    uses: Counter[str] = Counter()
    for step in steps:
        call = step.node.call
        is_main = listed_steps[call] == 1 or (step.default() is not None and steps_with_rule[call] == 1)
        name = call.path if is_main and call.path else f"{call.path}:{step.label}".lstrip(":")
        if not step.trivial:
            uses[name] += 1
        yield name if uses[name] <= 1 else f"{name}#{uses[name]}"
