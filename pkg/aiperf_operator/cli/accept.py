"""Makes a stored run the new normal of its series."""

from urllib.parse import urlencode

from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.output.display import say


async def accept(cluster: Cluster, reference: str, note: str) -> None:
    async with Results(cluster) as results:
        record = await results.find(reference)
        await results.send("POST", f"{record.key.url}/accept?{urlencode({'note': note})}")
    say(f"{record.name} (run {record.run_id}) is the new normal of its series")
