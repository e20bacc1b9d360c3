"""One call of an analyzer, from what the user passed to its explanations or its ledger."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import keras
import numpy as np

from lrp._base import nest
from lrp._base.errors import Error, warn
from lrp._base.kinds import VERDICT
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._base.tensors import relevance_dtype
from lrp._engine.plan.plan import describe
from lrp._engine.trace.samples import close
from lrp._explain import batches, checks, heads, inputs, positions, references, shifts
from lrp._explain.adapters import Translation, translate, vectorised
from lrp._explain.compiled import Compiled
from lrp._explain.references import References
from lrp._explain.request import Outputs, Question, Request
from lrp._explain.traces import Traces
from lrp._results import Asked, Explanation, Ledger, Row
from lrp.rules._start import START


class Job:
    def __init__(self, traces: Traces, x: Nest, question: Question, preprocess: bool | None) -> None:
        self.question = question
        asked = Translation(
            x, question.baseline, question.background, question.position, question.weights, question.region
        )
        self.terms = terms = translate(traces.model, asked, preprocess)
        model = traces.model
        if terms.border is not None:
            traces = traces.with_border(terms.border)
        self.given = replace(inputs.read(traces.model, terms.x), all_data=terms.all_data, columns=terms.columns)
        translated = replace(question, position=terms.position, weights=terms.weights, region=terms.region)
        self.request = Request(len(self.given), translated)
        self.traced = traces.get(self.given, question.output)
        self.program = self.traced.program
        self.meaning = heads.meaning(model, self.program, traces.choices.head)
        self.outputs = Outputs(self.program.graph.output.shape.as_list(), self.program.class_axis, self.meaning)
        compared = references.read(traces.model, self.program, self.given, terms.baseline, terms.background)
        if compared:
            references.check_rules(traces.choices)
        self.batch, self.references = self._vectorised(compared)

    def positions(self) -> np.ndarray:
        """A row for each sample, and a column for each axis between batch and class. Padding is not counted."""
        asked = self.request.positions(self.outputs)
        if self.program.padding is None or self.request.position is None:
            return asked
        return positions.among_real_steps(self.traced, self.batch, asked[:, 0], self._batch_size())[:, None]

    def gather(self, jit_compile: bool, method: type[Compiled]) -> tuple[Compiled, list[np.ndarray]]:
        compiled, results = self._start(jit_compile, method)
        dtype = relevance_dtype(self.program.graph.output.dtype).as_numpy_dtype
        repeats = self.references.per_sample if self.references else 1
        gathered: list[np.ndarray] = []  # each with an axis for the classes or concepts, then one for the samples
        for samples, (score, target, base, _, *maps) in results:
            parts = [part if self.request.mode.several else part[None] for part in (score, target, base, *maps)]
            parts = [batches.by_sample(part, parts[0].shape[1])[:, : len(samples)] for part in parts]
            if not gathered:
                dtypes = [dtype, np.int64] + [dtype] * (1 + len(maps))
                gathered = [
                    np.zeros((len(p), len(self.batch), *p.shape[2:]), d) for p, d in zip(parts, dtypes, strict=True)
                ]
            starts, rows = np.flatnonzero(np.diff(samples, prepend=-1)), slice(samples[0], samples[-1] + 1)
            for place, (whole, part) in enumerate(zip(gathered, parts, strict=True)):
                if repeats > 1 and place > 1:  # the mean over the references
                    whole[:, rows] += np.add.reduceat(part, starts, 1) / repeats
                else:
                    whole[:, rows] = part if repeats == 1 else part[:, starts]
        return compiled, gathered

    def _over_shifts(self, jit_compile: bool, target: np.ndarray, maps: list[np.ndarray]) -> list[np.ndarray]:
        if self.references or self.request.mode.layers or self.program.graph.output.shape.rank > 2:
            raise Error("shifts= does not go with layers=, references, or an output with positions. Leave one out.")
        job = copy(self)
        if self.question.weights is None and self.meaning.head != "regression":  # a copy may predict another class
            job.request = Request(len(target), replace(self.question, target=target))

        def explain(arrays: list[np.ndarray]) -> list[np.ndarray]:
            job.batch = replace(self.batch, arrays=arrays)
            return [each[0] for each in job.gather(jit_compile, Compiled)[1][3:]]

        return shifts.averaged(self.program, self.batch.arrays, maps, self.question.shifts, explain)

    def explanations(self, jit_compile: bool, method: type[Compiled] = Compiled) -> list[Explanation]:
        """One for each class or concept."""
        copies = checked_count("shifts", self.question.shifts)
        compiled, gathered = self.gather(jit_compile, method)
        if copies > 1:
            means = self._over_shifts(jit_compile, gathered[1][0], [each[0] for each in gathered[3:]])
            gathered[3:] = [each[None] for each in means]
        count, repeats = len(self.batch.arrays), self.references.per_sample if self.references else 1
        against = "background" * (repeats > 1) if self.references else "mean" * self.program.shifts_input
        explanations = []
        for score, target, base, *maps in zip(*gathered, strict=True):
            remaining = iter(maps[count:])
            calls = {
                name: keras.tree.map_structure(lambda _, remaining=remaining: next(remaining), outputs)
                for name, outputs in compiled.layers.items()
            }
            layers = {name: each[0] if len(each) == 1 else each for name, each in calls.items()}
            layers |= dict(zip([VERDICT], remaining, strict=False))  # only a summary has one
            relevance, x = nest.filled(self.given.given, maps[:count]), self.given.given
            rules = {} if self.references else dict(self.program.rules)
            plain = Explanation(relevance, score, target, x, rules, layers, self.meaning.head, _against=against)
            plain = replace(plain, _asked=self._asked())
            explanations.append(self._restored(replace(plain, base=base) if self.references else plain))
        return explanations

    def ledger(self, jit_compile: bool) -> Ledger:
        steps, count = {step: self.program.rows[step] for step in self.program.reached}, len(self.batch.arrays)
        shape, repeats = (len(self.batch), len(steps), 3), self.references.per_sample if self.references else 1
        score, reached, accounts, target = (
            np.zeros(shape[0]),
            np.zeros(shape[0]),
            np.zeros(shape),
            np.zeros(shape[0], "int64"),
        )
        compiled, results = self._start(jit_compile)
        for (sample,), (now, chosen, base, totals, *maps) in results:
            score[sample] += (float(now[0]) - float(base[0])) / repeats
            reached[sample] += sum(each[0].sum(dtype=np.float64) for each in maps[:count]) / repeats
            accounts[sample] += totals.reshape(shape[1:]) / repeats / (self.traced.fixed_batch or 1)
            target[sample] = chosen[0]
        rows = [
            Row(
                row.name,
                row.kind.value,
                "rescale" if self.references and row.rule else describe(row.rule),
                *accounts[:, at].T,
            )
            for at, (step, row) in enumerate(steps.items())
            if not step.trivial or not np.allclose(accounts[:, at, 0], accounts[:, at, 1], 1e-6, 0)
        ]
        if compiled.starts_apart:
            rows.insert(0, Row(START, "start", describe(self.program.start), score, accounts[:, 0, 0], 0 * score))
        return Ledger(tuple(rows), score.astype(now.dtype), target, reached)

    def _start(
        self, jit_compile: bool, method: type[Compiled] = Compiled
    ) -> tuple[Compiled, Iterator[tuple[np.ndarray, list[np.ndarray]]]]:
        program, request, traced = self.program, self.request, self.traced
        outputs = self.outputs
        request.check(outputs)
        request.check_meaning(outputs)
        checks.check_question(program, len(self.batch), outputs.binary, request.contrast)
        if request.position is not None:
            request.position = tuple(self.positions().T)
        for assumption in program.assumptions:
            if assumption.warns:
                warn(assumption.text)
        size = batches.batch_size(traced, self.batch, request.mode, self.question.batch_size, self.references)
        key = request.mode, self.meaning.head, jit_compile
        kept = traced.compiled if method is Compiled else {}
        compiled = kept.get(key) or kept.setdefault(key, method(program, *key))
        request.check_channels(compiled)
        return compiled, batches.run_batches(traced, compiled, self.batch, self.references, request, outputs, size)

    def _batch_size(self) -> int:
        return batches.batch_size(self.traced, self.batch, self.request.mode, self.question.batch_size)

    def _asked(self) -> Asked:
        per_sample, _ = self.request.arguments(self.outputs)
        part = np.asarray(per_sample[-1])
        return Asked(
            self.question.output, self.request.mode.start, part, self.request.contrast, self.terms.preprocessed
        )

    def _vectorised(self, compared: References | None) -> tuple[inputs.Batch, References | None]:
        """The samples and the references, with tokens in place of the strings that the model splits."""
        if compared is None:
            return self._with_tokens(self.given)[0], None
        batch, reference_batch = self._with_tokens(self.given, compared.batch)
        (alone,) = self._with_tokens(self.given)
        if [x.shape for x in alone.arrays] != [x.shape for x in batch.arrays]:
            self._check_padding_is_ignored(alone, batch)
        return batch, replace(compared, batch=reference_batch)

    def _with_tokens(self, *given: inputs.Batch) -> list[inputs.Batch]:
        """All are padded to one length."""
        result = list(given)
        for place, cut in self.program.cuts.items():
            codes = vectorised.codes(cut, *(batch.arrays[place] for batch in given))
            dtype = cut.node.output.dtype.name
            result = [batch.with_array(place, each, dtype) for batch, each in zip(result, codes, strict=True)]
        return result

    def _check_padding_is_ignored(self, alone: inputs.Batch, padded: inputs.Batch) -> None:
        """A longer reference makes the texts longer too, and that must not change their own outputs."""
        size = batches.batch_size(self.traced, padded, self.request.mode, self.question.batch_size)
        both = (self.traced.evaluate(self.program.graph.output, batch, size) for batch in (alone, padded))
        for own, longer in zip(*both, strict=True):
            if not close(longer, own, 1e-4):
                raise Error(
                    "A reference is longer than the texts, and padding them to its length would change the model's "
                    "output. Use references that are no longer than the longest text, or a model whose "
                    "TextVectorization has an output_sequence_length."
                )

    def _restored(self, explanation: Explanation) -> Explanation:
        if self.program.cuts and len(self.batch.arrays) == 1:
            alone = replace(explanation, relevance=nest.leaves(explanation.relevance)[0])
            return vectorised.restore(self.program.cuts[0], self.given.arrays[0], self.batch.arrays[0], alone)
        return self.terms.restore(explanation)
