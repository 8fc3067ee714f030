"""What more rows, more keys and more pipelines cost."""

import inputs
from harness import Job, medians, require_equal, table, tine
from jobs import ROWS, STATE, source, windows

PIPELINES = 100


def keyed(rows: int, keys: int) -> Job:
    window = windows(settings=f'size = "10s"\nmax_keys = {keys}')
    path = inputs.made(inputs.plain, rows, keys)
    return tine(f"{rows}-rows-{keys}-keys", STATE + source(path) + window)


def pipelines(count: int) -> Job:
    path = inputs.made(inputs.plain, 200_000, 16)
    suffixes = ["", *map(str, range(1, count))]
    config = "".join(
        source(path, name=f"in{suffix}")
        + windows(f"in{suffix}", 'size = "10s"\nmax_keys = 16', suffix)
        for suffix in suffixes
    )
    # A lone pipeline would get larger chunks, which would flatter the others.
    return tine(f"{count}-pipelines", f"{STATE}batch_rows = 256\n{config}")


def main() -> None:
    pairs = {
        "200,000 to 2,000,000 rows": [keyed(ROWS // 10, 1000), keyed(ROWS, 1000)],
        "10,000 to 100,000 keys": [keyed(ROWS, 10_000), keyed(ROWS, 100_000)],
        f"1 to {PIPELINES} pipelines of 16 keys": [pipelines(1), pipelines(PIPELINES)],
    }
    rows = []
    for name, jobs in pairs.items():
        small, large = medians(jobs)
        rows.append([name, f"{large.cpu / small.cpu:.1f}", f"{small.mib} to {large.mib}"])
    require_equal(*jobs)
    table("Scaling", ["From, to", "Times the CPU", "Peak MiB"], rows)
    each = (large.peak_bytes - small.peak_bytes) / (PIPELINES - 1) / 1024
    print(f"\nEach further pipeline costs {each:.0f} KiB.")


if __name__ == "__main__":
    main()
