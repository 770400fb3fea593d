"""A sweep that tuned a server: every setting's capacity, cost and bottleneck, and how to apply the winner."""

import shlex

from aiperf_operator.model.tuning import Fate, Recommendation, SettingResult, Tuning
from aiperf_operator.report import words
from aiperf_operator.report.page import Standings
from aiperf_operator.report.plots import BLUE, GREEN, GREY, Plot, axis, error_bars, from_zero, text
from aiperf_runner.measure.figures import Figure

_CAPACITIES = {"concurrency": ("Capacity", "users"), "rate": ("Capacity", "requests/s")}


def settings_table(tuning: Tuning, recommendation: Recommendation | None) -> Standings:
    name, unit = _measured(tuning)
    per = {"replica": "", "gpu": ", for each GPU", "cost": ", for the money"}[tuning.ranked_by]
    settings = tuning.settings
    columns = {
        "Name": [each.label for each in settings],
        f"{name} ({unit})" if unit else name: [_value(each) for each in settings],
        f"Against the present{per}": [_gain(each) for each in settings],
        "Cost a million output tokens": [_cost(tuning, each) for each in settings],
        "GPUs": [str(each.gpus or "") for each in settings],
        "Limited by": [words.plain(each.bottleneck) if each.bottleneck else "" for each in settings],
        "GPU hours": [words.roughly(each.gpu_hours) for each in settings],
        "Outcome": [_outcome(each) for each in settings],
    }
    shown = {title: cells for title, cells in columns.items() if any(cells)}
    rows = [[cell or words.NONE for cell in row] for row in zip(*shown.values(), strict=True)]
    return Standings(list(shown), rows, int(_is_change(recommendation)))


def settings_plot(tuning: Tuning, recommendation: Recommendation | None) -> Plot | None:
    """One row for each setting that has a value, the best at the top."""
    placed = [each for each in tuning.settings if each.value is not None]
    if not placed:
        return None
    name, unit = _measured(tuning)
    labels = [text(words.setting(each.label, 44)) for each in placed]
    places = list(range(len(placed)))
    rows = axis("", tickvals=places, ticktext=labels, range=[len(placed) - 0.5, -0.5], zeroline=False)
    plot = Plot(f"{name} of one replica", from_zero("", unit), rows, height=110 + 34 * len(placed))
    for place, each in enumerate(placed):
        value = each.value or 0
        has_won = _is_change(recommendation) and each is tuning.settings[0]
        colour = GREEN if has_won else GREY if each.is_present else BLUE
        bars = error_bars([value], [each.high and each.high - value], colour)
        bars["arrayminus"] = [each.low and value - each.low]
        hover = [f"{each.label}\n{_value(each)} {unit}"]
        plot.add("", [value], [place], colour, hover, mode="markers", marker={"size": 11}, error_x=bars)
    return plot


def patch_command(recommendation: Recommendation, namespace: str = "") -> str:
    """Empty if there is nothing to apply."""
    where = ["-n", namespace] if namespace else []
    command = ["kubectl", "patch", *where, recommendation.workload, "--patch", recommendation.patch]
    return shlex.join(command) if recommendation.patch else ""


def _is_change(recommendation: Recommendation | None) -> bool:
    return recommendation is not None and recommendation.action == "Change"


def _measured(tuning: Tuning) -> tuple[str, str]:
    """What the settings are ranked by, and its unit."""
    if "." not in tuning.measure:
        return _CAPACITIES.get(tuning.measure, ("Capacity", tuning.measure))
    figure = Figure.parse(tuning.measure)
    return words.figure_title(*figure), words.unit_of(figure.metric)


def _value(setting: SettingResult) -> str:
    if setting.value is None:
        return "" if setting.high is None else f"at most {words.number(setting.high)}"
    ends = dict.fromkeys(words.number(each) for each in (setting.low, setting.high) if each is not None)
    return words.number(setting.value) + (f" ({' to '.join(ends)})" if len(ends) == 2 else "")


def _gain(setting: SettingResult) -> str:
    return "" if setting.gain is None else words.signed(100 * setting.gain)


def _cost(tuning: Tuning, setting: SettingResult) -> str:
    cost = setting.cost_per_million_output_tokens
    return "" if cost is None else words.money(cost, tuning.currency)


def _outcome(setting: SettingResult) -> str:
    if setting.outcome is Fate.MEASURED:
        return f"Measured on {words.counted(setting.copies, 'pod')}"
    return ": ".join(filter(None, (words.plain(setting.outcome), words.readable(setting.message))))
