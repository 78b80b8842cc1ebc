"""The order of accesses to global memory, within a block and between blocks: each mistake beside its correction."""

import numpy as np
import pytest

# %d0 is the thread's own word of the first argument, and %r1 is not zero.
START = "mad.wide.u32 %d0, %t, 4, %a0; add.u32 %r1, %t, 1; setp.eq.u32 %p0, %t, 0;"
STORE = "st.global.u32 [%d0], %r1;"
OTHER = "xor.b32 %r2, %t, {}; mad.wide.u32 %d1, %r2, 4, %a0;"
WARP, LANE, LOAD = OTHER.format(32), OTHER.format(1), "ld.global.u32 %r3, [%d1];"
SCATTER = "ld.global.u32 %r2, [%a1]; mad.wide.u32 %d1, %r2, 4, %a0; st.global.u32 [%d1], %r1;"
TWICE = "mov.b32 %r6, 0; loop: {} add.u32 %r6, %r6, 1; setp.lt.u32 %p2, %r6, 2; @%p2 bra loop;"
ARRAYS = [np.zeros(256, np.int32), np.zeros(4, np.int32)]

WITHIN_A_BLOCK = {
    "load after store": ("another warp's", STORE + "<|bar.sync 0;>" + WARP + LOAD),
    "store after load": ("another warp's", WARP + LOAD + "<|bar.sync 0;>" + STORE),
    "store after store": ("another warp's write", STORE + "<|bar.sync 0;>" + WARP + "st.global.u32 [%d1], %r1;"),
    "load after a lane's store": ("another lane's write", STORE + "<|bar.warp.sync -1;>" + LANE + LOAD),
    "store after a lane's load": ("another lane's read", LANE + LOAD + "<|bar.warp.sync -1;>" + STORE),
    "load after atomic": ("another warp's", "red.global.add.u32 [%d0], 1; <|bar.sync 0;>" + WARP + LOAD),
    "one byte": ("another warp's", "st.global.u8 [%d0+1], %r1;" + WARP + "ld.global.u8 %r3, [%d1+<1|2>];"),
    "sliding stores": ("another warp's write", TWICE.format(STORE + "add.u64 %d0, %d0, 128; <|bar.sync 0;>")),
    "load after scatter": ("no barrier", SCATTER + "<|bar.sync 0;> ld.global.u32 %r3, [%d0];"),
    "scatters of two trips": ("no barrier", TWICE.format(SCATTER + "<|bar.sync 0;>")),
    "cp.async after store": (
        "another warp's",
        STORE + "<|bar.sync 0;>" + WARP + "mad.lo.u32 %r0, %t, 4, %pool;"
        "cp.async.ca.shared.global [%r0], [%d1], 4; cp.async.wait_all;",
    ),
}

HARMLESS = {
    "the same value twice": "st.global.u32 [%a0], 7; ld.global.u32 %r3, [%a0]; st.global.u32 [%a0], 7;",
    "duplicates in one instruction": "st.global.u32 [%a0], %r1;",
    "duplicates in one scatter": SCATTER + "st.global.u32 [%d1], %t;",
    "atomics": "red.global.add.u32 [%a0], 1; atom.global.exch.b32 %r3, [%a0], %t; ld.volatile.global.u32 %r3, [%a0];",
    "a thread's own word": TWICE.format(STORE + "ld.global.u32 %r1, [%d0]; add.u32 %r1, %r1, 1;"),
}


@pytest.mark.parametrize("name", WITHIN_A_BLOCK)
def test_within_a_block(device, name):
    message, program = WITHIN_A_BLOCK[name]
    device.run_both("race on global.*" + message, START + program, ARRAYS, threads=128, shared=512)


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_conflicts(device, name):
    data, indices = map(device.array, ARRAYS)
    device.run(START + HARMLESS[name], data, indices, threads=128)
    assert data.any()


def test_arguments_that_overlap_are_not_ordered(device):
    data, program = device.array(ARRAYS[0]), START + STORE + WARP.replace("%a0", "%a1") + LOAD
    device.run(program, data, data, threads=128)
    data[:] = 0
    with pytest.raises(device.Error, match="race on global"):
        device.run(program.replace("%a1", "%a0"), data, data, threads=128)


# Block 0 does `first` and raises a flag. Block 1 waits for the flag and does `then`.
HANDOVER = """mov.u32 %r5, %ctaid.x; setp.ne.u32 %p3, %r5, 0; @%p3 bra second;
    {first} {gather} @%p0 {release} @%p0 {signal} ret;
    second: @!%p0 bra ready; poll: {poll} setp.eq.u32 %p1, %r4, 0; @%p1 bra poll; {acquire}
    ready: {spread} {then}"""
FENCE, NOTHING = "fence.acq_rel.gpu;", "mov.b32 %r7, 0;"
CORRECT = {
    "first": STORE,
    "gather": "bar.sync 0;",
    "release": FENCE,
    "signal": "red.relaxed.gpu.global.add.u32 [%a1], 1;",
    "poll": "atom.relaxed.gpu.global.add.u32 %r4, [%a1], 0;",
    "acquire": FENCE,
    "spread": "bar.sync 0;",
    "then": "ld.global.u32 %r3, [%d0];",
}
NO_RELEASE = f"<{NOTHING}|{FENCE}>"
FETCH = """@%p0 mbarrier.init.shared.b64 [%pool+512], 1; @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%pool+512], 512;
    @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%pool], [%a0], 512, [%pool+512];
    bar.sync 0; again: mbarrier.try_wait.parity.shared.b64 %p1, [%pool+512], 0; @!%p1 bra again;"""

BETWEEN_BLOCKS = {
    "no release after stores": {"release": NO_RELEASE},
    "no release after atomics": {"first": "red.global.add.u32 [%d0], 1;", "release": NO_RELEASE},
    "no release after loads": {"first": CORRECT["then"], "release": NO_RELEASE, "then": STORE},
    "no barrier before the release": {"gather": "<|bar.sync 0;>"},
    "a release within the block": {"release": "fence.acq_rel.<cta|gpu>;"},
    "a relaxed atomic": {"release": NOTHING, "signal": "red.<relaxed|release>.gpu.global.add.u32 [%a1], 1;"},
    "a relaxed store": {"release": NOTHING, "signal": "st.<relaxed|release>.sys.global.u32 [%a1], 1;"},
    "no acquire": {"acquire": f"<|{FENCE}>"},
    "no barrier after the acquire": {"spread": "<|bar.sync 0;>"},
    "a relaxed load": {"poll": "ld.<relaxed|acquire>.gpu.global.u32 %r4, [%a1];", "acquire": ""},
    "no proxy fence after the acquire": {"then": "<|fence.proxy.async;>" + FETCH},
    "no proxy fence before the release": {"first": STORE + "<|fence.proxy.async;>", "then": FETCH},
}


@pytest.mark.parametrize("name", BETWEEN_BLOCKS)
def test_between_blocks(device, name):
    program = START + HANDOVER.format(**CORRECT | BETWEEN_BLOCKS[name])
    message = "no fence.proxy.async" if "proxy" in name else "no release and acquire"
    device.run_both(message, program, ARRAYS, grid=(2,), threads=128, shared=1024)


def test_order_passes_through_a_third_block(device):
    """Each block waits for its own flag and raises the next; only the first and the last touch the data."""
    program = """mov.u32 %r5, %ctaid.x; mad.wide.u32 %d2, %r5, 4, %a1; setp.eq.u32 %p2, %r5, 0; setp.eq.u32 %p3, %r5, 2;
        @%p2 st.global.u32 [%a0], 1; @%p2 bra raise;
        poll: ld.relaxed.gpu.global.u32 %r4, [%d2]; setp.eq.u32 %p1, %r4, 0; @%p1 bra poll;
        <@%p3|> fence.acq_rel.gpu; @%p3 ld.global.u32 %r3, [%a0];
        raise: st.release.gpu.global.u32 [%d2+4], 1;"""
    device.run_both("no release and acquire", program, ARRAYS, grid=(3,), threads=1)


def test_blocks_that_do_not_communicate_may_collide(device):
    data = device.array(ARRAYS[0])
    device.run("mov.u32 %r0, %ctaid.x; st.global.u32 [%a0], %r0;", data, grid=(3,))
    assert data[0] == 2
