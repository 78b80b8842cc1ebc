"""The ranks meet in the middle of a `print`, so their lines would mix if each word were written at once."""

from tilewright import dist


class Meeting:
    def __str__(self):
        dist.barrier()
        return "speaks"


dist.init()
print("rank", dist.rank(), Meeting(), flush=True)
