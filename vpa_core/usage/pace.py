"""How often the sources of signals are read, in seconds. Tests shorten these, so import the module."""

SAMPLE = 10.0
"""cAdvisor samples a container at least this long after its last sample, and a busy one within twice that."""
SUMMARY = 18.0
"""Between two summaries of a node where nothing is at risk."""
URGENT = 0.7
"""Between two summaries while a container at risk is due for a sample."""
SOON = 2.0
"""The same, for a container that has just started."""
CREEPING = 4.0
"""The same, for memory that only creeps toward its limit. In this time it grows by at most 0.2% of that."""
PAGE = 15.0
"""Between two of cAdvisor's pages, where a container needs what only they show."""
RARE_PAGE, RAREST_PAGE = 30.0, 240.0
"""The same, elsewhere: in a small cluster, and in a large one."""
RETRY, LONGEST_RETRY = 2.0, 120.0
"""After a kubelet's first failure, and after many."""
SUMMARY_TIMEOUT, PAGE_TIMEOUT = 5.0, 15.0
PUBLISH = 20.0
"""The least between two writes of which nodes give which signals."""

API_QUIET = 10.0
"""After a list of the metrics API, in which it is not asked."""
API_PROBE = 1.0
"""Between two looks at one pod after that, to learn when the API has new samples."""
API_LIST = 65.0
"""The longest between two lists. metrics-server's default resolution is a minute."""

_RARE_PAGES_A_SECOND = 4


def rare_page(nodes: int) -> float:
    """A page is large, so the more nodes are followed, the longer each waits."""
    return min(max(nodes / _RARE_PAGES_A_SECOND, RARE_PAGE), RAREST_PAGE)
