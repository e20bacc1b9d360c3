"""Make the ledger of an audit from the accounts that the engine has kept."""

from collections.abc import Iterable

import numpy as np

from lrp._engine.plan.plan import describe
from lrp._engine.result import Result
from lrp._engine.walk.start import starts_apart
from lrp._explain.batches import Batches
from lrp._results import Ledger, Row
from lrp.rules._start import START


def ledger_of(batches: Batches, results: Iterable[tuple[np.ndarray, Result]]) -> Ledger:
    """Return the ledger of all samples, from batches that each have one row."""
    program = batches.traced.program
    count = len(batches.inputs)
    share = 1 / batches.rows_per_sample
    copies = batches.traced.fixed_batch or 1  # of the one row, which all count in a step's totals

    score = np.zeros(count)
    target = np.zeros(count, np.int64)
    at_inputs = np.zeros(count)
    accounts = np.zeros((3, len(program.reached), count))
    for (sample,), result in results:
        base = 0.0 if result.base is None else float(result.base[0])
        score[sample] += share * (float(result.score[0]) - base)
        target[sample] = result.target[0]
        at_inputs[sample] += share * sum(relevance[0].sum(dtype=np.float64) for relevance in result.relevance)
        accounts[..., sample] += share * np.array(result.accounts) / copies
    incoming, outgoing, bias = accounts

    rows = []
    if not batches.references and starts_apart(program, batches.question.objective):
        rows.append(Row(START, "start", describe(program.start), score, incoming[0], np.zeros(count)))
    for index, step in enumerate(program.reached):
        if step.trivial and np.allclose(incoming[index], outgoing[index], rtol=1e-6, atol=0):
            continue
        planned = program.rows[step]
        rule = "rescale" if batches.references and planned.rule else describe(planned.rule)
        rows.append(Row(planned.name, planned.kind.value, rule, incoming[index], outgoing[index], bias[index]))
    return Ledger(tuple(rows), score.astype(result.score.dtype), target, at_inputs)
