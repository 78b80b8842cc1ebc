"""What only several ranks can show. Needs four."""

import os
import time

import numpy as np
from shared import DEVICE, check, data_of, symmetric, zeros

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist
from tilewright.compat._nvshmem import core as nvshmem
from tilewright.dist.language.extra import libshmem_device as shmem

dist.init(mesh=(2, 2))
me, ranks = dist.rank(), dist.world_size()
after = (me + 1) % ranks


@tilewright.jit
def locate(out):
    for axis in tl.static_range(-1, 3):
        tl.store(out + 2 * (axis + 1), dl.rank(axis))
        tl.store(out + 2 * (axis + 1) + 1, dl.num_ranks(axis=axis))


place = zeros(8, np.int32)
locate[(1,)](place)
check(place, [me, 4, me // 2, 2, me % 2, 2, 0, 1])
assert (dist.rank(0), dist.rank(1), dist.world_size(1)) == (me // 2, me % 2, 2)


@tilewright.jit
def fetch(source, copy, greeting, counter, count):
    shmem.barrier_all_block()
    peer = (shmem.my_pe() + 1) % shmem.n_pes()
    shmem.getmem_block(copy, source + 1, count, peer)
    table = {(tl.pointer_type(tl.int32), tl.int32, tl.int32): ("aclshmem_int32_p", ())}
    dl.extern_call("libshmem_device", "", [greeting, dl.rank() + 100, peer], table, is_pure=False)
    for _ in range(10):
        dl.notify(counter, 0, 1 << 33, "add")
    shmem.quiet()
    shmem.barrier_all_block()


copy, greeting, counter = zeros(1000, np.int8), zeros(1, np.int32), zeros(1, np.uint64)
fetch[(1,)](symmetric(data_of(me, (1000,), np.int8)), copy, greeting, counter, 997)
check(copy, [*data_of(after, (1000,), np.int8)[1:998], 0, 0, 0])
check(greeting, [(me - 1) % ranks + 100])
check(counter, [(40 << 33) * (me == 0)])


@tilewright.jit
def describe_team(team, out):
    tl.store(out, shmem.team_my_pe(team))
    tl.store(out + 1, shmem.team_n_pes(team))
    for place in range(5):
        tl.store(out + 2 + place, shmem.team_translate_pe(team, place, shmem.NVSHMEM_TEAM_WORLD))
        tl.store(out + 7 + place, shmem.team_translate_pe(shmem.NVSHMEM_TEAM_WORLD, place, team))


@tilewright.jit
def describe_constant_team(TEAM: tl.constexpr, out):
    describe_team(TEAM, out)


row, column = nvshmem.team_split_2d(nvshmem.Teams.TEAM_WORLD, 3)
odd = nvshmem.team_split_strided(nvshmem.Teams.TEAM_WORLD, 1, 2, 2)
description = zeros(12, np.int32)
for team, members in (
    (nvshmem.Teams.TEAM_WORLD, [0, 1, 2, 3]),
    (nvshmem.Teams.TEAM_NODE, dist.node_ranks()),
    (row, [0, 1, 2] if me < 3 else [3]),
    (column, [me] if me % 3 else [0, 3]),
    (odd, [1, 3] if me % 2 else []),
    (nvshmem.team_split_2d(odd, 1)[0], [me] if me % 2 else []),
):
    places = [members.index(rank) if rank in members else -1 for rank in range(5)]
    expected = [places[me], len(members) or -1, *(members + [-1] * 5)[:5], *places]
    pairs = [(team, 0), (0, team)]
    translated = [nvshmem.team_translate_pe(source, place, to) for source, to in pairs for place in range(5)]
    assert [nvshmem.team_my_pe(team), nvshmem.team_n_pes(team), *translated] == expected
    for kernel in (describe_team, describe_constant_team):
        description.set(9) if DEVICE == "cuda" else description.fill(9)
        kernel[(1,)](int(team), description)
        check(description, expected)


@tilewright.jit
def relay(cells, total, rounds):
    """Each round, every program hands a value to another program of the next rank."""
    program, count, peer = tl.program_id(0), tl.num_programs(0), (dl.rank() + 1) % dl.num_ranks()
    value = dl.rank() * count + program
    for _ in range(rounds):
        shmem.int_p(cells + (program + 1) % count, value, peer)
        shmem.barrier_all()
        value = tl.load(cells + program)
        shmem.barrier_all()
    tl.store(total + program, value)


programs = 6 if DEVICE == "cuda" else 200
total = zeros(programs, np.int32)
relay[(programs,)](zeros(programs, np.int32), total, 3)
check(total, (me - 3) % ranks * programs + (np.arange(programs) - 3) % programs)

if DEVICE == "cpu" and len(dist.node_ranks()) == ranks:
    array = symmetric(data_of(me, (6, 5)))
    dist.barrier()
    np.testing.assert_array_equal(dist.peer_view(array[::-2, 1:], after), data_of(after, (6, 5))[::-2, 1:])
    dist.free(array)

    @tilewright.jit
    def doze(signal):
        dl.wait(signal, 1)

    signal = zeros(1, np.int32)
    doze[(1,)](np.ones(1, np.int32))
    dist.barrier()
    if me == 0:
        time.sleep(1)
        for view in dist.peer_views(signal):
            view[0] = 1  # a plain store, which wakes nobody
    before = sum(os.times()[:2])
    doze[(8,)](signal)
    assert sum(os.times()[:2]) - before < 0.3, "a long wait must sleep"

dist.finalize()
