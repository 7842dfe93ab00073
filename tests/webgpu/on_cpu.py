"""The native CPU provider's answer, which the web runtimes are held to."""

from harness import session


def infer_with_cache(model, feeds, cache):
    """As Client.run(...).outputs."""
    runner = session(model)
    names = [output.name for output in runner.get_outputs()]
    carried, results = {}, []
    for feed in feeds:
        outputs = dict(zip(names, runner.run(None, carried | feed), strict=True))
        for past, present in cache.items():
            value = outputs.pop(present)
            if value.size or past not in carried:
                carried[past] = value
        results.append(outputs)
    return results
