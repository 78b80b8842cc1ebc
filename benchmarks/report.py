"""The results as a Markdown table and as a chart. Every ratio is the peer's time over ours: above 1, we are ahead."""

import statistics
from pathlib import Path
from typing import Any

import charts
from names import NAMES

Results = dict[str, dict[str, Any]]  # by case


def _passed(results: Results, name: str) -> bool:
    return "seconds" in results.get(name, {})


def _ratios(ours: Results, triton: Results) -> dict[str, dict[str, float]]:
    """By comparison, then by case."""
    names = [name for name in NAMES if _passed(ours, name)]
    shared = [name for name in names if _passed(triton, name)]
    cold = [name for name in shared if ours[name].get("compile_seconds") and triton[name].get("compile_seconds")]
    return {
        "PyTorch": {name: ours[name]["torch_seconds"] / ours[name]["seconds"] for name in names},
        "Triton": {name: triton[name]["seconds"] / ours[name]["seconds"] for name in shared},
        "Triton's compile time": {
            name: triton[name]["compile_seconds"] / ours[name]["compile_seconds"] for name in cold
        },
    }


def _rate(result: dict[str, Any], machine: dict[str, Any]) -> tuple[str, str]:
    """The case's throughput, and its share of what limits it."""
    if result.get("flops"):
        rate, peak = result["flops"] / result["seconds"], machine.get("flops_per_second")
        return f"{rate / 1e12:.3g} TFLOP/s", f"{rate / peak:.0%} of FMA" if peak else ""
    if result.get("bytes"):
        rate, peak = result["bytes"] / result["seconds"], machine.get("bytes_per_second")
        return f"{rate / 1e9:.0f} GB/s", f"{rate / peak:.0%} of copy" if peak else ""
    return "", ""


def _layout(rows: list[dict[str, str]]) -> list[str]:
    columns = [column for column in max(rows, key=len) if any(row.get(column) for row in rows)]
    widths = {column: max(len(column), *(len(row.get(column, "")) for row in rows)) for column in columns}
    rule = {column: "-" * (width - 1) + ("-" if column == "Case" else ":") for column, width in widths.items()}

    def line(row: dict[str, str]) -> str:
        cells = ((str.ljust if name == "Case" else str.rjust)(row.get(name, ""), widths[name]) for name in columns)
        return f"| {' | '.join(cells)} |"

    return [line(row) for row in ({column: column for column in columns}, rule, *rows)]


def heading(ours: Results, triton: Results) -> str:
    machine = ours.get("machine", {})
    peers = [f"PyTorch {machine.get('torch', '')}", *{r["compiler"] for r in triton.values() if "compiler" in r}]
    return f"Tilewright beside {' and '.join(peers)} on {machine.get('name', 'an unknown machine')}"


def table(ours: Results, triton: Results) -> str:
    machine, ratios = ours.get("machine", {}), _ratios(ours, triton)

    def ratio(comparison: str, name: str) -> str:
        return f"{ratios[comparison][name]:.2f}x" if name in ratios[comparison] else ""

    rows = []
    for name in (name for name in NAMES if name in ours):
        result = ours[name]
        if not _passed(ours, name):
            rows.append({"Case": name, "Time": "FAILED"})
            continue
        rate, share = _rate(result, machine)
        rows.append(
            {
                "Case": name,
                "Time": f"{result['seconds'] * 1e6:.1f} us",
                "vs PyTorch": ratio("PyTorch", name),
                "vs Triton": ratio("Triton", name),
                "Rate": rate,
                "Share": share,
                "Compile": f"{result['compile_seconds'] * 1e3:.0f} ms" if result.get("compile_seconds") else "",
                "Compile vs Triton": ratio("Triton's compile time", name),
            }
        )

    lines = [heading(ours, triton), "", *_layout(rows), ""]
    if "bytes_per_second" in machine:
        peak = f", FMA peak {machine['flops_per_second'] / 1e12:.3g} TFLOP/s" if "flops_per_second" in machine else ""
        lines.append(f"- Measured limits: copy {machine['bytes_per_second'] / 1e9:.0f} GB/s{peak}")
    for comparison, by_case in ratios.items():
        if kernels := {name: value for name, value in by_case.items() if name != "launch"}:
            worst = min(kernels, key=kernels.__getitem__)
            lines.append(
                f"- Against {comparison}: geomean {statistics.geometric_mean(kernels.values()):.2f}x "
                f"over {len(kernels)} cases, worst {kernels[worst]:.2f}x ({worst})"
            )
    for compiler, results in (("Tilewright", ours), ("Triton", triton)):
        for name, result in results.items():
            if "error" in result:
                lines.append(f"- {name} failed under {compiler}: {result['error'].splitlines()[0][:300]}")
    return "\n".join(lines) + "\n"


def chart(ours: Results, triton: Results, path: Path) -> None:
    ratios = _ratios(ours, triton)
    series = {f"against {peer}": ratios[peer] for peer in ("Triton", "PyTorch") if ratios[peer]}
    if series:
        charts.bars(list(ratios["PyTorch"]), series, heading(ours, triton), path)
