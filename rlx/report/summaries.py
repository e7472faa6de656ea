"""Each stage's result in words, for standard output."""

from typing import Any

from rlx.core.errors import printable
from rlx.report import tables
from rlx.report.tables import number

type Result = dict[str, Any]

MOST_ROWS = 60
CLEAR_LEAD = 0.02
COLUMNS = {
    "mean": "posterior mean",
    "lower_bound": "lower bound",
    "bound_error": "+/- MC error",
    "prob_beats_best_demo": "P(beats best)",
    "learned_return": "learned return",
    "return_mean": "true return",
    "policy_loss": "policy loss",
    "policy_loss_bound": "loss bound",
    "length_mean": "length",
}


def train(result: Result) -> list[str]:
    lines = []
    if "return_mean" in result:
        spread = f"{number(result['return_mean'])} +/- {number(result['return_std'])}"
        lines.append(f"True return       {spread} over {result['episodes']} fresh episodes")
    if "learned_return" in result and result.get("lower_bound") is None:  # a bound has another zero
        lines.append(f"Learned return    {number(result['learned_return'])}")
    if "best_demo_return" in result:
        lines.append(f"Best demo         {number(result['best_demo_return'])}")
    if result.get("lower_bound") is not None:
        title, best = f"{100 * result['delta']:g}% bound", number(result["best_demo_lower_bound"])
        lines.append(f"{title:18}{number(result['lower_bound'])} (the best demonstration's is {best})")
    if result.get("suspect"):
        lines.append(f"Suspect           {result['reason']}")
    if "normalized_score" in result:
        ends = f"random {number(result['random_return'])} is 0, demonstrations {number(result['demo_return'])} are 1"
        lines.append(f"Normalised score  {result['normalized_score']:.2f} ({ends})")
    if "labels" in result:
        lines.append(f"Answers           {result['labels']}")
    if "imitation_gap" in result:
        lines.append(f"Imitation gap     {result['imitation_gap']:.2f} (the demonstrator is 0, random actions are 1)")
    if "features" in result and result["features"] > 1:
        lines.append(f"Features          {result['features']} for each of {result['demonstrations']:,} demonstrations")
    if result.get("ranking"):
        lines.append(f"Ranking           {result['ranking']}")
    if (heldout := result.get("heldout_accuracy")) is not None:
        by_length = result["length_accuracy"]
        control = "" if by_length is None else f"; length alone orders {by_length:.0%}"
        lines.append(f"Held-out pairs    {heldout:.0%} in the right order{control}")
        if heldout <= (by_length or 0.5) + CLEAR_LEAD:
            yardstick = "the clock" if (by_length or 0) > 0.5 + CLEAR_LEAD else "chance"
            lines.append(f"                  The features know no more about this ranking than {yardstick}.")
    if result.get("steps"):
        lines.append(f"Trained           {result['steps']:,} steps in {result['seconds']:.0f} s")
    if "stopped" in result:
        lines.append(f"Stopped           since {result['stopped']}; the policy is from step {result['kept_step']:,}")
    return [*lines, f"Run folder        {result['run']}", *([result["note"]] if "note" in result else [])]


def mcmc(result: Result) -> list[str]:
    state = "Converged" if result["converged"] else "NOT CONVERGED"
    lines = [
        f"{state}: least ESS {result['ess_min']:,.0f}, largest R-hat {result['rhat_max']:.4f}, "
        f"from {result['chains']} chains of {result['draws']:,} draws in {result['seconds']:.1f} s",
        f"Evidence   {result['evidence']}",
        f"Posterior  {result['posterior']}",
    ]
    return lines if result["converged"] else [*lines, f"These draws give no bound. {result['advice']}"]


def _aligned(cells: list[list[str]]) -> list[str]:
    """Names on the left, numbers on the right, and a last column of words."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:], strict=False), marks]).rstrip()
        for name, *values, marks in cells
    ]


def _shown(policies: list[Result]) -> list[Result]:
    return policies if len(policies) <= MOST_ROWS else policies[: MOST_ROWS // 2] + policies[-MOST_ROWS // 2 :]


def policy_table(result: Result) -> list[str]:
    policies, shown = result["policies"], _shown(result["policies"])
    titles = COLUMNS | ({"lower_bound": f"{100 * result['delta']:g}% bound"} if "delta" in result else {})
    keys = [key for key in COLUMNS if any(row.get(key) is not None for row in shown)]
    cells = [["policy", *(titles[key] for key in keys), ""]]
    for row in shown:
        marks = ["SUSPECT"] * row.get("suspect", False) + ["cut"] * bool(row.get("episodes_cut"))
        cells.append([printable(row["name"]), *(number(row.get(key)) for key in keys), " ".join(marks)])
    lines = _aligned(cells)
    if len(shown) < len(policies):
        lines.insert(MOST_ROWS // 2 + 1, f"... {len(policies) - len(shown):,} more rows; json=true gives them all")
    return lines


def evaluate(result: Result) -> list[str]:
    lines, shown = policy_table(result), result["policies"]
    notes = [f"These bounds are SUPERSEDED: {result['superseded']}"] if result.get("superseded") else []
    notes += [f"{printable(row['name'])} is suspect: {row['reason']}." for row in shown if row.get("suspect")]
    notes += [result["advice"]] if result.get("advice") else []
    for row in shown:
        if row.get("episodes_cut"):
            cut = f"{row['episodes_cut']} of {row['episodes']} episodes did not end, and were cut at the time limit"
            notes.append(f"{printable(row['name'])}: {cut}.")
    if "return_correlation" in result:
        over = f"over {result['compared_policies']} policies"
        notes.append(f"Correlation of learned and true returns: {result['return_correlation']:.2f} {over}.")
    if "epic_distance" in result:
        notes.append(f"EPIC distance from the true reward: {result['epic_distance']:.2f} (0 alike, 0.71 unrelated).")
    notes += [f"Plot: {result['plot']}"] if "plot" in result else []
    notes += [f"Clip: {path}" for path in result.get("videos", {}).values()]
    return [*lines, "", *notes] if notes else lines


def rank(result: Result) -> list[str]:
    saved = f", saved in {result['preferences']}" if result["answers"] else ""
    return [*([*policy_table(result), ""] if result["policies"] else []), f"Answers: {result['answers']}{saved}"]


def report(result: Result) -> list[str]:
    lines = []
    for table in (*tables.results(result), tables.budgets(result)):
        body = list(table.body())
        cells = [[table.title, *table.header[1:], "folder" if table.key == "name" else ""]]
        for row, (name, *values) in (each for _, rows in body for each in rows):
            cells.append([f"    {printable(name)}", *values, printable(row["name"]) if table.key == "name" else ""])
        aligned = iter(_aligned(cells))
        lines.append(next(aligned))
        for task, rows in body:
            lines += [f"  {printable(task)}", *(next(aligned) for _ in rows)]
        lines.append("")
    return [*lines, *map(printable, result["notes"]), *(f"Wrote {printable(path)}" for path in result["files"])]


def demos(result: Result) -> list[str]:
    lines = [
        f"Episodes      {result['episodes']:,}: {result['terminated']:,} terminated, {result['truncated']:,} truncated"
    ]
    if result["unknown_endings"]:
        lines[0] += f", {result['unknown_endings']:,} unknown (give env= or endings=)"
    lines.append(f"Steps         {result['steps']:,} ({result['length_min']:,} to {result['length_max']:,} each)")
    if result["return_mean"] is None:
        lines.append("True return   not recorded")
    else:
        extremes = f"{number(result['return_min'])} to {number(result['return_max'])}"
        lines.append(f"True return   {number(result['return_mean'])} on average ({extremes})")
    lines += [f"Observations  {result['observations']}", f"Actions       {result['actions'] or 'not recorded'}"]
    lines.append(f"Environment   {printable(result['env'] or 'not stated; give env= to check the file against one')}")
    return [*lines, f"Written to    {result['out']}"] if "out" in result else lines


def export(result: Result) -> list[str]:
    return [f"Wrote {result['out']}; load it with stable_baselines3.PPO.load."]
