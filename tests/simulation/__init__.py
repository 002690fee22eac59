"""One seeded simulation of clients, a network, the daemon and its disk, beside a plain model.

| module | job |
|---|---|
| `world` | the loop, and the network that loses, repeats and reorders |
| `machine` | a core and its SQLite file, which crash at any stage of a commit |
| `workload` | random changes, and a second core that exports |
| `model` | every sample in a list, and the reply that each change must get |
| `audit` | queries, compared with the model and with exact arithmetic |
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{module}" for module in ("audit", "machine", "model", "workload", "world"))
)
